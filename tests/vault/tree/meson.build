vault_tests += files(
  'authorization_test.cc',
  'database_merge_test.cc',
  'equal_content_test.cc',
  'git_merge_test.cc',
  'merge_test.cc',
  'reftable_test.cc',
  'replica.cc',
  'segment_intake_test.cc',
)
