project(
  'cipherfs',
  'cpp',
  version: '0.1.0',
  meson_version: '>=1.0.0',
  default_options: [
    'b_ndebug=true',
    'cpp_std=none',
    'debug=false',
    'optimization=2',
    # Reading the headers is most of a file's cost, so files are compiled in groups.
    'unity=on',
    'unity_size=40',
    'warning_level=2',
  ],
)

cpp = meson.get_compiler('cpp')
# Clang will do too, if it uses that GCC's standard library.
if cpp.get_define('_GLIBCXX_RELEASE', prefix: '#include <cstddef>').version_compare('<16')
  error(
    'cipherfs needs GCC 16 or later; see docs/installing.md. Once it is installed, remove',
    meson.project_build_root(),
  )
endif
add_project_arguments(
  # Debian 12's Meson has no such cpp_std, and warns if this has only one dash.
  '--std=c++23',
  # Debian 12's Abseil includes <ciso646>, which has a #warning, and forgets <cstdint>.
  ['-Wno-cpp', '-includestdint.h'],
  '-DOPENSSL_NO_DEPRECATED',
  cpp.get_supported_arguments('-Wthread-safety', '-Wshadow', '-Wno-missing-field-initializers'),
  language: 'cpp',
)

root_include = include_directories('.')
threads = dependency('threads')
abseil = []
foreach part : [
  'btree',
  'cleanup',
  'flat_hash_map',
  'flat_hash_set',
  'statusor',
  'str_format',
  'strings',
  'time',
]
  abseil += dependency('absl_' + part, include_type: 'system')
endforeach
spdlog = dependency('spdlog', include_type: 'system')
protobuf = dependency('protobuf-lite', include_type: 'system')
protoc = find_program('protoc')
# For custom_target(input: 'x.proto', kwargs: compile_proto); the header is "DIRECTORY/x.pb.h".
compile_proto = {
  'output': ['@BASENAME@.pb.cc', '@BASENAME@.pb.h'],
  'command': [protoc, '--proto_path=@SOURCE_ROOT@', '--cpp_out=@BUILD_ROOT@', '@INPUT@'],
}

# Each layer's dependency object carries only the layers beneath it.
subdir('storage')
subdir('vault')
subdir('fuse')
subdir('tools')
if get_option('tests').allowed()
  subdir('tests')
endif
