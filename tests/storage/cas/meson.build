storage_tests += files('anchoring_test.cc', 'cas_crash_test.cc', 'cas_test.cc')
