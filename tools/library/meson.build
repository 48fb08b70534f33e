library_include = include_directories('include')
exports = meson.current_source_dir() / 'exports.map'
libcipherfs = shared_library(
  'cipherfs',
  'vault.cc',
  include_directories: library_include,
  dependencies: tools_dep,
  link_args: '-Wl,--version-script=' + exports,
  link_depends: exports,
  version: meson.project_version(),
  install: true,
)
library_dep = declare_dependency(link_with: libcipherfs, include_directories: library_include)

install_headers('include/cipherfs/error.h', 'include/cipherfs/vault.h', subdir: 'cipherfs')
install_data('read_range.cc', install_dir: get_option('datadir') / 'doc/cipherfs/examples')
# Given as flags, so that the libraries behind the interface are not required of its users.
import('pkgconfig').generate(
  name: 'cipherfs',
  description: 'Read and write cipherfs vaults with no mount',
  libraries: ['-L${libdir}', '-lcipherfs'],
)

executable('read_range', 'read_range.cc', dependencies: library_dep)
