program = get_option('prefix') / get_option('bindir') / 'cipherfs'

foreach helper : ['mount.fuse.cipherfs', 'umount.fuse.cipherfs']
  install_symlink(helper, pointing_to: program, install_dir: get_option('mount_helper_dir'))
endforeach

configure_file(
  input: 'cipherfs@.service.in',
  output: 'cipherfs@.service',
  configuration: {'PROGRAM': program},
  install_dir: 'lib/systemd/user',
)

manual = get_option('datadir') / 'doc/cipherfs'
install_data(meson.project_source_root() / 'README.md', install_dir: manual)
install_data(meson.project_source_root() / 'CHANGELOG.md', install_dir: manual)
install_data(meson.project_source_root() / 'CONTRIBUTING.md', install_dir: manual)
install_subdir(meson.project_source_root() / 'docs', install_dir: manual)
