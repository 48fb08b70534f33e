#include "storage/crypto/signature.h"

#include <openssl/err.h>

#include "storage/crypto/openssl_support.h"

namespace cipherfs {

SigningKey::SigningKey(const SecretKey& seed)
    : seed_(seed),
      public_key_(PublicHalfOf<VerifyingKey>(*LoadPrivateKey(EVP_PKEY_ED25519, seed.Reveal()))) {}

Signature SigningKey::Sign(std::string_view message) const {
  // Loaded anew each time, so that no copy lingers in OpenSSL's unlocked memory.
  const auto key = LoadPrivateKey(EVP_PKEY_ED25519, seed_.get().Reveal());
  const OpenSslPointer<EVP_MD_CTX> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  Signature signature;
  size_t size = Signature::kSize;
  RequireOpenSsl(context &&
                     EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
                     EVP_DigestSign(context.get(), Unsigned(signature.bytes.data()), &size,
                                    Unsigned(message.data()), message.size()) == 1,
                 "sign");
  return signature;
}

bool IsSignedBy(const VerifyingKey& key, std::string_view message, const Signature& signature) {
  const auto loaded = LoadPublicKey(EVP_PKEY_ED25519, key.view());
  const OpenSslPointer<EVP_MD_CTX> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  RequireOpenSsl(
      context && EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, loaded.get()) == 1,
      "start checking a signature");
  const int result = EVP_DigestVerify(context.get(), Unsigned(signature.bytes.data()),
                                      Signature::kSize, Unsigned(message.data()), message.size());
  ERR_clear_error();
  return result == 1;
}

}  // namespace cipherfs
