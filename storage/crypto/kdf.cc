#include "storage/crypto/kdf.h"

#include <openssl/core_names.h>
#include <openssl/kdf.h>

#include <array>

#include "storage/crypto/openssl_support.h"

namespace cipherfs {
namespace {

EVP_KDF* HkdfAlgorithm() {
  static EVP_KDF* const algorithm = EVP_KDF_fetch(nullptr, "HKDF", nullptr);
  return algorithm;
}

// OpenSSL only reads an input parameter, and refuses a null pointer even when it is empty.
OSSL_PARAM Input(const char* name, unsigned type, std::string_view bytes) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast)
  return OSSL_PARAM_DEFN(name, type, const_cast<char*>(bytes.empty() ? "" : bytes.data()),
                         bytes.size());
}

}  // namespace

SecretKey DeriveKey(const SecretKey& key, std::string_view salt, std::string_view purpose) {
  return DeriveKeyFromBytes(key.Reveal(), salt, purpose);
}

SecretKey DeriveKeyFromBytes(std::string_view material, std::string_view salt,
                             std::string_view purpose) {
  const std::array<OSSL_PARAM, 5> parameters = {{
      Input(OSSL_KDF_PARAM_DIGEST, OSSL_PARAM_UTF8_STRING, "SHA2-256"),
      Input(OSSL_KDF_PARAM_KEY, OSSL_PARAM_OCTET_STRING, material),
      Input(OSSL_KDF_PARAM_SALT, OSSL_PARAM_OCTET_STRING, salt),
      Input(OSSL_KDF_PARAM_INFO, OSSL_PARAM_OCTET_STRING, purpose),
      OSSL_PARAM_END,
  }};
  const OpenSslPointer<EVP_KDF_CTX> context(EVP_KDF_CTX_new(HkdfAlgorithm()), EVP_KDF_CTX_free);
  SecretKey derived;
  RequireOpenSsl(context && EVP_KDF_derive(context.get(), Unsigned(derived.Writable().data()),
                                           SecretKey::kSize, parameters.data()) == 1,
                 "derive a key");
  return derived;
}

}  // namespace cipherfs
