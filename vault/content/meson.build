vault_sources += custom_target(input: 'extents.proto', kwargs: compile_proto)
vault_sources += files(
  'content_store.cc',
  'dirty_buffer.cc',
  'extent_maps.cc',
  'file_reading.cc',
  'file_writing.cc',
  'map_page.cc',
  'prefetcher.cc',
)
