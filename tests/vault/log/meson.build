vault_tests += files('exchange_test.cc', 'segment_log_test.cc', 'segment_test.cc')
