vault_sources += files(
  'envelope.cc',
  'key_file.cc',
  'key_file_copies.cc',
  'password.cc',
  'recovery_key.cc',
  'utf8.cc',
)
vault_sources += custom_target(input: 'key_file.proto', kwargs: compile_proto)
