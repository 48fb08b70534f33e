google_benchmark = dependency('benchmark', required: false, include_type: 'system')
if google_benchmark.found()
  foreach name : ['cas_benchmark', 'history_benchmark', 'store_benchmark']
    executable(
      name,
      name + '.cc',
      dependencies: [vault_dep, google_benchmark],
      build_by_default: false,
    )
  endforeach
endif

# For mounts.py and commands.py.
benchmark_programs = [
  executable('file_load', 'file_load.cc'),
  executable('library_call', 'library_call.cc', dependencies: vault_dep),
]
