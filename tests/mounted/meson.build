program_tests += files(
  'application_merge_test.cc',
  'apps_test.cc',
  'archive_test.cc',
  'daemon_test.cc',
  'deletion_safety_test.cc',
  'devices_test.cc',
  'durability_test.cc',
  'guidance_test.cc',
  'history_safety_test.cc',
  'history_test.cc',
  'hostile_store_test.cc',
  'installed_test.cc',
  'kernel_contract_test.cc',
  'library_test.cc',
  'live_sync_test.cc',
  'manual_test.cc',
  'partial_test.cc',
  'passwords_test.cc',
  'peers_test.cc',
  'queries_test.cc',
  'range_read_test.cc',
  'refusals_test.cc',
  'remote_changes_test.cc',
  'request_loop_test.cc',
  'resource_errors_test.cc',
  'revocation_test.cc',
  's3_sync_test.cc',
  'secrecy_test.cc',
  'shared_collection_test.cc',
  'transfer_test.cc',
  'tree_transfer_test.cc',
  'vault_fixture.cc',
)

sanitizers = get_option('b_sanitize')
program_argument = '-DCIPHERFS_PROGRAM="@0@"'.format(cipherfs.full_path())
program_test_arguments += [
  program_argument,
  '-DCIPHERFS_MOUNTED_TESTS="@0@"'.format(meson.current_source_dir()),
  '-DCIPHERFS_BUILD="@0@"'.format(meson.project_build_root()),
  '-DCIPHERFS_SOURCE="@0@"'.format(meson.project_source_root()),
  '-DCIPHERFS_PREFIX="@0@"'.format(get_option('prefix')),
  '-DCIPHERFS_COMPILER="@0@ @1@"'.format(
    ' '.join(cpp.cmd_array()),
    sanitizers == 'none' ? '' : '-fsanitize=' + sanitizers,
  ),
]

# Needs the tests' MinIO and proxy, but is no test: it prints figures.
executable(
  'link_benchmark',
  files('link_benchmark.cc', 'vault_fixture.cc'),
  cpp_args: program_argument,
  dependencies: [tools_dep, support_dep, gtest],
  override_options: ['optimization=0'],
  build_by_default: false,
)
