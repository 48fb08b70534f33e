storage_sources += files(
  'aead.cc',
  'argon2id.cc',
  'kdf.cc',
  'key_wrap.cc',
  'locked_key.cc',
  'openssl_support.cc',
  'random.cc',
  'secret.cc',
  'sha256.cc',
  'signature.cc',
)
