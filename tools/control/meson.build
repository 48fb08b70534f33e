control_proto = custom_target(
  input: 'control.proto',
  depend_files: '../service/service.proto',
  kwargs: compile_proto,
)
tools_generated_headers += control_proto[1]
tools_sources += control_proto
tools_sources += files('address.cc', 'channel.cc', 'client.cc', 'frame.cc', 'server.cc')
