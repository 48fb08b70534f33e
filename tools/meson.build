version_argument = '-DCIPHERFS_VERSION="@0@"'.format(meson.project_version())
tools_sources = []
tools_generated_headers = []
tools_libraries = [
  fuse_dep,
  dependency('CLI11', include_type: 'system'),
  dependency('libsystemd'),
  dependency('nlohmann_json', include_type: 'system'),
]

foreach part : ['system', 'output', 'cli', 'service', 'control', 'daemon', 'commands']
  subdir(part)
endforeach

tools_dep = declare_dependency(
  link_with: static_library(
    'cipherfs-tools',
    tools_sources,
    cpp_args: version_argument,
    dependencies: tools_libraries,
  ),
  sources: tools_generated_headers,
  dependencies: tools_libraries,
)

cipherfs = executable('cipherfs', 'main.cc', dependencies: tools_dep, install: true)
subdir('describe')
subdir('library')
subdir('packaging')
subdir('benchmarks')
subdir('scale')
