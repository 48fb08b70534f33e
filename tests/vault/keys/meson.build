vault_tests += files(
  'key_file_test.cc',
  'scratch_vault.cc',
  'secret_text_test.cc',
  'vault_directory_test.cc',
)
