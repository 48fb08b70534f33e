storage_tests += files('index_crash_test.cc', 'index_damage_test.cc', 'index_test.cc')
