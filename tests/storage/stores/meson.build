storage_tests += files(
  'conformance_test.cc',
  'directory_store_test.cc',
  'pacing_test.cc',
  'peer_test.cc',
  's3_store_test.cc',
  'settings_test.cc',
)
