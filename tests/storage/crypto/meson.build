storage_tests += files('primitives_test.cc', 'secret_test.cc')
