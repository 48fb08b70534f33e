vault_sources = files('new_vault.cc', 'vault_directory.cc')
vault_generated_headers = []
vault_libraries = [
  storage_dep,
  protobuf,
  dependency('libutf8proc'),
  dependency('libzstd'),
  dependency('zlib'),
]

foreach part : [
  'keys',
  'members',
  'settings',
  'log',
  'tree',
  'content',
  'ledger',
  'files',
  'text',
  'paths',
  'history',
  'merge',
  'maintenance',
  'sync',
  'partial',
  'check',
]
  subdir(part)
endforeach

vault_sources += files('config.cc', 'directory_access.cc',
  'engine.cc', 'file_handle.cc', 'vault.cc')

vault_dep = declare_dependency(
  link_with: static_library(
    'cipherfs-vault',
    vault_sources,
    dependencies: vault_libraries,
  ),
  sources: vault_generated_headers,
  dependencies: vault_libraries,
)
