#include "storage/crypto/sha256.h"

#include "storage/crypto/openssl_support.h"

namespace cipherfs {
namespace {

// Fetched once: EVP_sha256() would look the provider up, under a lock, at every use.
const EVP_MD* DigestAlgorithm() {
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA2-256", nullptr);
  return algorithm;
}

}  // namespace

Digest Sha256::Of(std::string_view bytes) {
  Sha256 hash;
  hash.Update(bytes);
  return hash.Finish();
}

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  RequireOpenSsl(context_ && EVP_DigestInit_ex2(context_.get(), DigestAlgorithm(), nullptr) == 1,
                 "start SHA-256");
}

void Sha256::Update(std::string_view bytes) {
  RequireOpenSsl(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1, "hash");
}

Digest Sha256::Finish() {
  Digest digest;
  RequireOpenSsl(EVP_DigestFinal_ex(context_.get(), Unsigned(digest.bytes.data()), nullptr) == 1,
                 "finish SHA-256");
  return digest;
}

}  // namespace cipherfs
