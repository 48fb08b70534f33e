vault_sources += files(
  'check.cc',
  'content_check.cc',
  'orphans.cc',
  'pack_check.cc',
  'version_check.cc',
)
