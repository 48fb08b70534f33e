service_proto = custom_target(input: 'service.proto', kwargs: compile_proto)
tools_generated_headers += service_proto[1]
tools_sources += service_proto
tools_sources += files(
  'event_stream.cc',
  'history_handlers.cc',
  'local_service.cc',
  'space_handlers.cc',
  'sync_handlers.cc',
  'tree_handlers.cc',
  'tree_stream.cc',
)
