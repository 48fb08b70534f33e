storage_sources += files('frames.cc', 'large_packs.cc', 'range_cache.cc', 'shared_packs.cc', 'unit_pins.cc', 'unit_store.cc')
