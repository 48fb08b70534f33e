describe = executable(
  'describe',
  files('completions.cc', 'main.cc', 'manual.cc'),
  cpp_args: version_argument,
  dependencies: tools_dep,
)

datadir = get_option('datadir')
foreach format, place : {
  'manual': [get_option('mandir') / 'man1', 'cipherfs.1'],
  'bash': [datadir / 'bash-completion/completions', 'cipherfs'],
  'zsh': [datadir / 'zsh/site-functions', '_cipherfs'],
  'fish': [datadir / 'fish/vendor_completions.d', 'cipherfs.fish'],
}
  custom_target(
    output: place[1],
    command: [describe, format],
    capture: true,
    install: true,
    install_dir: place[0],
  )
endforeach
