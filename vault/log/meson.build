vault_sources += files(
  'applied_segments.cc',
  'segment.cc',
  'segment_log.cc',
)
vault_sources += custom_target(input: 'segment.proto', kwargs: compile_proto)
