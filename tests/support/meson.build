support_dep = declare_dependency(
  link_with: static_library(
    'test-support',
    files(
      'fault_proxy.cc',
      'hooked_disk.cc',
      'http_message.cc',
      'loopback.cc',
      'minio_server.cc',
      'process.cc',
      'scratch_directory.cc',
      'simulated_disk.cc',
      'simulated_node.cc',
    ),
    # tools/run-tests installs it.
    cpp_args: '-DCIPHERFS_MINIO_PROGRAM="@0@"'.format(meson.project_build_root() / 'minio/bin/minio'),
    dependencies: [storage_dep, pugixml, gtest],
  ),
  dependencies: storage_dep,
)
