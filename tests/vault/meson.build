simulation_sources = []
foreach part : ['keys', 'members', 'settings', 'log', 'core', 'tree', 'simulation']
  subdir(part)
endforeach

# Optimised, unlike the tests that drive it.
simulation_dep = declare_dependency(
  link_with: static_library(
    'test-simulation',
    simulation_sources,
    dependencies: [vault_dep, support_dep, gtest],
    override_options: ['optimization=1'],
  ),
  dependencies: vault_dep,
)
