vault_sources += files('settings.cc', 'settings_file.cc')
vault_sources += custom_target(input: 'settings_file.proto', kwargs: compile_proto)
