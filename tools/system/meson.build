tools_sources += files(
  'child_process.cc',
  'descriptor.cc',
  'interrupt.cc',
  'logging.cc',
  'mount_table.cc',
  'paths.cc',
  'process_setup.cc',
  'utab.cc',
)
