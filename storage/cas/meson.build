storage_sources += files('cas.cc', 'leaf_cache.cc', 'leaf_name.cc', 'mirrored_cas.cc', 'staging.cc')
