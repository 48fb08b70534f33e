simulation_sources += files(
  'chores.cc',
  'compaction_gate.cc',
  'deletion_invariant.cc',
  'device.cc',
  'final_checks.cc',
  'naive_merge.cc',
  'shown_tree.cc',
  'simulated_network.cc',
  'simulated_peer.cc',
  'simulation.cc',
  'user.cc',
)
vault_tests += files('replica_test.cc', 'simulation_test.cc', 'store_change_test.cc')
