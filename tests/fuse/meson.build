vault_tests += files(
  'delete_operations_test.cc',
  'kernel_state_test.cc',
  'request_order_test.cc',
  'tables_test.cc',
  'walk_prefetcher_test.cc',
)
