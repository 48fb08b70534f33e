vault_sources += files(
  'archive.cc',
  'archive_paths.cc',
  'deleted.cc',
  'history.cc',
  'likeness.cc',
  'past_name.cc',
  'path_versions.cc',
  'path_walk.cc',
  'restore.cc',
  'restore_sources.cc',
  'snapshots.cc',
  'tree_removal.cc',
)
