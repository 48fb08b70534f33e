#include "storage/crypto/aead.h"

#include <openssl/core_names.h>

#include <utility>

#include "storage/crypto/openssl_support.h"

namespace cipherfs {
namespace {

enum class Direction : uint8_t { kDecrypt = 0, kEncrypt = 1 };

// Fetched once: EVP_aes_256_gcm() would look the provider up, under a lock, at every use.
const EVP_CIPHER* Algorithm() {
  static const EVP_CIPHER* const algorithm = EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr);
  return algorithm;
}

std::array<OSSL_PARAM, 2> TagParameter(char* tag) {
  return {
      {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, Aead::kTagBytes), OSSL_PARAM_END}};
}

// With no `out`, `in` is associated data.
void Feed(EVP_CIPHER_CTX* context, std::string_view in, char* out) {
  if (in.empty()) return;
  int written = 0;
  RequireOpenSsl(std::in_range<int>(in.size()) &&
                     EVP_CipherUpdate(context, Unsigned(out), &written, Unsigned(in.data()),
                                      static_cast<int>(in.size())) == 1,
                 "run AES-GCM");
}

// Keeps the key schedule, which GCM shares between both directions.
void Begin(EVP_CIPHER_CTX* context, Direction direction, Nonce nonce,
           const OSSL_PARAM* parameters) {
  std::array<char, sizeof(nonce.domain) + sizeof(nonce.counter)> iv{};
  StoreBigEndian(nonce.domain, iv.data());
  StoreBigEndian(nonce.counter, &iv[sizeof(nonce.domain)]);
  RequireOpenSsl(EVP_CipherInit_ex2(context, nullptr, nullptr, Unsigned(iv.data()),
                                    static_cast<int>(direction), parameters) == 1,
                 "set a nonce");
}

bool Finish(EVP_CIPHER_CTX* context) {
  unsigned char no_output = 0;
  int written = 0;
  return EVP_CipherFinal_ex(context, &no_output, &written) == 1;
}

}  // namespace

Aead::Aead(const SecretKey& key) : context_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free) {
  RequireOpenSsl(
      context_ && EVP_EncryptInit_ex2(context_.get(), Algorithm(), Unsigned(key.Reveal().data()),
                                      nullptr, nullptr) == 1,
      "start AES-GCM");
}

void Aead::Seal(Nonce nonce, std::string_view associated, std::string_view plaintext, char* out) {
  EVP_CIPHER_CTX* context = context_.get();
  Begin(context, Direction::kEncrypt, nonce, nullptr);
  Feed(context, associated, nullptr);
  Feed(context, plaintext, out);
  auto tag = TagParameter(out + plaintext.size());
  RequireOpenSsl(Finish(context) && EVP_CIPHER_CTX_get_params(context, tag.data()) == 1,
                 "make a tag");
}

bool Aead::Open(Nonce nonce, std::string_view associated, std::string_view sealed, char* out) {
  if (sealed.size() < kTagBytes) return false;
  const std::string_view ciphertext = sealed.substr(0, sealed.size() - kTagBytes);
  std::array<char, kTagBytes> tag{};
  sealed.copy(tag.data(), kTagBytes, ciphertext.size());

  EVP_CIPHER_CTX* context = context_.get();
  Begin(context, Direction::kDecrypt, nonce, TagParameter(tag.data()).data());
  Feed(context, associated, nullptr);
  Feed(context, ciphertext, out);
  if (Finish(context)) return true;
  Wipe({out, ciphertext.size()});
  return false;
}

}  // namespace cipherfs
