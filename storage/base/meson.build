storage_sources += files(
  'background_thread.cc',
  'bytes.cc',
  'clock.cc',
  'log.cc',
  'long_wait.cc',
  'memory_budget.cc',
  'procfs.cc',
  'status.cc',
  'ticker.cc',
  'worker_pool.cc',
)
