tools_sources += files(
  'command.cc',
  'confirm.cc',
  'exit_code.cc',
  'mount_options.cc',
  'password_source.cc',
)
