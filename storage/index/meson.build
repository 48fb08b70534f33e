storage_sources += files(
  'change_buffer.cc',
  'database.cc',
  'database_env.cc',
  'database_options.cc',
  'index.cc',
  'rocksdb_status.cc',
  'sealed_file.cc',
  'sealed_file_system.cc',
)
