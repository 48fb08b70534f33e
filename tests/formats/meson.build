program_tests += files('format_1_test.cc', 'newer_format_test.cc')
program_test_arguments += '-DCIPHERFS_FORMATS="@0@"'.format(meson.current_source_dir())
