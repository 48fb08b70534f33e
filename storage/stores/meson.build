pugixml = dependency('pugixml', include_type: 'system')

# A library of its own, so that nothing else compiles against libcurl or pugixml.
stores_library = static_library(
  'cipherfs-stores',
  files(
    'bandwidth_limiter.cc',
    'directory_root.cc',
    'directory_store.cc',
    'directory_writer.cc',
    'http_client.cc',
    'object_receiver.cc',
    'open_store.cc',
    'peer_server.cc',
    'peer_store.cc',
    'probe.cc',
    'retry.cc',
    's3_client.cc',
    's3_credentials.cc',
    's3_errors.cc',
    's3_signature.cc',
    's3_store.cc',
    's3_xml.cc',
    'socket.cc',
    'store.cc',
    'store_url.cc',
    'tls_stream.cc',
    'url_escaping.cc',
    'waiting.cc',
  ),
  include_directories: root_include,
  link_with: storage_library,
  dependencies: [
    storage_libraries,
    dependency('libcurl', version: '>=7.87', include_type: 'system'),
    dependency('libssl'),
    pugixml,
  ],
)
