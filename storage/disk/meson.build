storage_sources += files(
  'anchored_directory.cc',
  'directory_lease.cc',
  'directory_lock.cc',
  'file.cc',
  'file_copy.cc',
  'fresh_directory.cc',
  'overlay_disk.cc',
  'system_disk.cc',
  'walk.cc',
)
