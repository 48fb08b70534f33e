scale_dep = declare_dependency(
  link_with: static_library(
    'cipherfs-scale',
    'device.cc',
    'disk_use.cc',
    'fixture.cc',
    'fixture_checks.cc',
    'generator.cc',
    'large_file.cc',
    'manifest.cc',
    'many_files.cc',
    'mount_loads.cc',
    'pipeline_steps.cc',
    'plain_store.cc',
    'supervisor.cc',
    'through_mount.cc',
    'trial.cc',
    vcs_tag(input: 'commit.h.in', output: 'commit.h', command: ['git', 'describe', '--always', '--dirty']),
    cpp_args: '-DCIPHERFS_BUILD="@0@ @1@ -O@2@, sanitizers: @3@"'.format(
      cpp.get_id(),
      cpp.version(),
      get_option('optimization'),
      get_option('b_sanitize'),
    ),
    dependencies: tools_dep,
    build_by_default: false,
  ),
  dependencies: tools_dep,
)

cipherfs_scale = executable('cipherfs-scale', 'main.cc', dependencies: scale_dep)
