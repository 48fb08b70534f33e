tools_sources += files('console.cc', 'json.cc', 'output_file.cc', 'output_tree.cc', 'progress.cc', 'text.cc')
