tools_sources += files(
  'check.cc',
  'config.cc',
  'find_vault.cc',
  'freeing.cc',
  'keys.cc',
  'listings.cc',
  'mounting.cc',
  'parts.cc',
  'restore.cc',
  'snapshot.cc',
  'status.cc',
  'transfer.cc',
)
