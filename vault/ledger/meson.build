journal_proto = custom_target(
  input: 'journal.proto',
  depend_files: '../tree/records.proto',
  kwargs: compile_proto,
)
vault_generated_headers += journal_proto[1]
vault_sources += journal_proto
vault_sources += files(
  'catalog.cc',
  'catalog_packs.cc',
  'index_rebuild.cc',
  'journal_identity.cc',
  'ledger.cc',
  'recorded_packs.cc',
  'recovery.cc',
  'space_guard.cc',
)
