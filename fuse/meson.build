fuse_libraries = [
  vault_dep,
  dependency('fuse3', version: '>=3.14', include_type: 'system'),
]

fuse_dep = declare_dependency(
  link_with: static_library(
    'cipherfs-fuse',
    files(
      'attribute_operations.cc',
      'caller_signals.cc',
      'capabilities.cc',
      'change_notifier.cc',
      'delete_operations.cc',
      'directory_cursors.cc',
      'directory_operations.cc',
      'file_operations.cc',
      'file_system.cc',
      'inode_table.cc',
      'known_directories.cc',
      'lost_writes.cc',
      'mount.cc',
      'name_operations.cc',
      'replay_planner.cc',
      'replay_responder.cc',
      'replay_thread.cc',
      'replies.cc',
      'request_loop.cc',
      'request_order.cc',
      'session_options.cc',
      'walk_prefetcher.cc',
      'watch_detector.cc',
    ),
    dependencies: fuse_libraries,
  ),
  dependencies: fuse_libraries,
)
