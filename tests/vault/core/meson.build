simulation_sources += files('model.cc', 'simulated_vault.cc', 'workload.cc', 'workload_history.cc')
vault_tests += files(
  'buffered_draft_test.cc',
  'collect_test.cc',
  'content_test.cc',
  'crash_test.cc',
  'damage_test.cc',
  'disk_faults_test.cc',
  'history_test.cc',
  'listing_test.cc',
  'model_test.cc',
  'open_files_test.cc',
  'purge_lineage_test.cc',
  'restore_test.cc',
  'retire_test.cc',
  'times_test.cc',
  'undelete_test.cc',
  'wrong_clock_test.cc',
)
