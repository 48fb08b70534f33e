vault_sources += files('quantities.cc', 'times.cc')
