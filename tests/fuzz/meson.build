# The libraries must be built with -fsanitize-coverage, as .ci/run does.
executable(
  'fuzz',
  files(
    '../vault/tree/replica.cc',
    'main.cc',
    'peer_targets.cc',
    'storage_targets.cc',
    'store_targets.cc',
    'tool_targets.cc',
    'vault_targets.cc',
  ),
  dependencies: [tools_dep, simulation_dep, support_dep, gtest],
  link_args: '-fsanitize=fuzzer',
  override_options: ['optimization=0'],
)
