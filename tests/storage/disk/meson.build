storage_tests += files('anchored_directory_test.cc', 'simulated_disk_test.cc')
