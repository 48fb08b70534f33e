with_minio = executable(
  'with_minio',
  'with_minio.cc',
  dependencies: [tools_dep, support_dep, gtest],
  override_options: ['optimization=0'],
)

program_tests += files('fixture_test.cc', 'trials_test.cc')
program_test_arguments += [
  '-DCIPHERFS_SCALE="@0@"'.format(cipherfs_scale.full_path()),
  '-DCIPHERFS_WITH_MINIO="@0@"'.format(with_minio.full_path()),
]
