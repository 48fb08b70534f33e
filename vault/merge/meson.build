vault_sources += files(
  'conflict_resolver.cc',
  'conflict_sides.cc',
  'content_comparer.cc',
  'former_files.cc',
  'git_file_writer.cc',
  'git_ref_merger.cc',
  'git_repository.cc',
  'merge_queue.cc',
  'overridden_place.cc',
  'reftable.cc',
  'reftable_merger.cc',
  'sidecar_repair.cc',
)
