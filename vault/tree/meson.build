records_proto = custom_target(input: 'records.proto', kwargs: compile_proto)
rows_proto = custom_target(input: 'rows.proto', depend_files: 'records.proto', kwargs: compile_proto)
vault_generated_headers += [records_proto[1], rows_proto[1]]
vault_sources += [records_proto, rows_proto]
vault_sources += files(
  'acl.cc',
  'applier.cc',
  'apply_history.cc',
  'apply_packs.cc',
  'conflict_name.cc',
  'corroborated_clock.cc',
  'cut.cc',
  'date_corrections.cc',
  'date_runs.cc',
  'directory_moves.cc',
  'edit_names.cc',
  'edit_nodes.cc',
  'edit_vault.cc',
  'fold.cc',
  'name_cache.cc',
  'names.cc',
  'nodes.cc',
  'packs.cc',
  'past.cc',
  'past_tree.cc',
  'settle.cc',
  'tenancies.cc',
  'transaction.cc',
  'transient_names.cc',
  'tree.cc',
  'tree_view.cc',
  'versions.cc',
  'well_formed.cc',
)
