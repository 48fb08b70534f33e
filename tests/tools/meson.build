program_tests += files(
  'cli_test.cc',
  'control_test.cc',
  'count_tests_test.cc',
  'output_test.cc',
  'system_test.cc',
)
program_test_arguments += '-DCOUNT_TESTS_SCRIPT="@0@"'.format(
  meson.project_source_root() / 'tools/scripts/count_tests.py',
)
