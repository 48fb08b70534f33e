vault_sources += files(
  'armour.cc',
  'device_name.cc',
  'epoch_keys.cc',
  'fingerprint.cc',
  'founding.cc',
  'joining.cc',
  'member_object.cc',
  'member_store.cc',
  'membership.cc',
  'not_yet.cc',
  'revocation_effects.cc',
  'roster.cc',
  'statement.cc',
)
foreach proto : ['joining.proto', 'member_object.proto']
  vault_sources += custom_target(input: proto, kwargs: compile_proto)
endforeach
