vault_sources += files('content_walk.cc', 'eviction.cc', 'keeper.cc', 'partial.cc', 'pins.cc')
