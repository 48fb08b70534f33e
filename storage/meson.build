storage_sources = []
storage_libraries = [
  abseil,
  spdlog,
  threads,
  dependency('libargon2'),
  dependency('libcrypto'),
  dependency('libxxhash'),
  dependency('rocksdb', include_type: 'system').partial_dependency(includes: true, links: true, link_args: true),
]

foreach part : ['base', 'crypto', 'disk', 'cas', 'index', 'journal', 'units']
  subdir(part)
endforeach

storage_library = static_library(
  'cipherfs-storage',
  storage_sources,
  include_directories: root_include,
  dependencies: storage_libraries,
)
subdir('stores')

storage_dep = declare_dependency(
  link_with: [stores_library, storage_library],
  include_directories: root_include,
  dependencies: storage_libraries,
)
