storage_tests += files(
  'directory_lease_test.cc',
  'frames_test.cc',
  'journal_test.cc',
  'memory_budget_test.cc',
  'thread_failure_test.cc',
)
