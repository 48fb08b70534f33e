vault_sources += files(
  'conflicts.cc',
  'key.cc',
  'listing.cc',
  'pages.cc',
  'staged_content.cc',
  'transfer.cc',
  'tree_get.cc',
  'tree_put.cc',
)
