vault_sources += custom_target(input: 'head.proto', kwargs: compile_proto)
vault_sources += files(
  'devices.cc',
  'head.cc',
  'index_fetcher.cc',
  'pack_inventory.cc',
  'pack_transfers.cc',
  'published_mark.cc',
  'publisher.cc',
  'segment_intake.cc',
  'store_layout.cc',
  'store_link.cc',
  'sync.cc',
  'synchronizer.cc',
)
