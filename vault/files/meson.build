vault_sources += files('database_group.cc', 'first_versions.cc', 'open_file.cc', 'open_files.cc', 'unlink_file.cc', 'sidecar_header.cc', 'sidecar_lookup.cc')
