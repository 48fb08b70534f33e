gtest = [
  dependency('gtest_main', required: get_option('tests'), include_type: 'system'),
  dependency('gmock', required: get_option('tests'), include_type: 'system'),
]
if not gtest[0].found() or not gtest[1].found()
  subdir_done()
endif

# Each directory adds its sources to one of three programs, since every further program would parse
# the same headers and link the same libraries again.
storage_tests = []
vault_tests = []
program_tests = []
program_test_arguments = []
foreach part : ['support', 'storage', 'vault', 'fuse', 'tools', 'mounted', 'formats', 'scale']
  subdir(part)
endforeach

if get_option('fuzz')
  subdir('fuzz')
endif

programs = {
  'vault': {'sources': vault_tests, 'dependencies': [fuse_dep, simulation_dep], 'shard_count': 6},
  'program': {
    'sources': program_tests,
    'dependencies': [scale_dep, library_dep],
    'arguments': program_test_arguments,
    'shard_count': 12,
  },
  'storage': {'sources': storage_tests, 'dependencies': [], 'shard_count': 3},
}
foreach name, program : programs
  binary = executable(
    name + '_test',
    program['sources'],
    cpp_args: program.get('arguments', []),
    dependencies: [program['dependencies'], support_dep, gtest],
    # Optimising test bodies doubles the build and gains nothing.
    override_options: ['optimization=0'],
  )
  foreach shard : range(program['shard_count'])
    test(
      '@0@-@1@'.format(name, shard),
      binary,
      env: {
        'GTEST_TOTAL_SHARDS': program['shard_count'].to_string(),
        'GTEST_SHARD_INDEX': shard.to_string(),
        # Meson's default fills every allocation, which the sanitizer build makes redundant.
        'MALLOC_PERTURB_': '0',
      },
      suite: name,
      timeout: 1200,
      depends: [cipherfs, cipherfs_scale, with_minio],
    )
  endforeach
endforeach
