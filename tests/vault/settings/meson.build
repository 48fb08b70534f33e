vault_tests += files('settings_test.cc')
