vault_tests += files(
  'epochs_test.cc',
  'household.cc',
  'joining_test.cc',
  'joining_text_test.cc',
  'membership_test.cc',
  'roster_test.cc',
)
