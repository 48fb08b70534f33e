vault_sources += files(
  'census.cc',
  'collect.cc',
  'condemnation.cc',
  'history_sweep.cc',
  'housekeeper.cc',
  'purge.cc',
  'repacker.cc',
  'retire.cc',
  'roots.cc',
  'unit_homes.cc',
  'unit_walk.cc',
)
