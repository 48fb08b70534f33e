#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>

#include "storage/base/bytes.h"
#include "storage/crypto/secret.h"

struct evp_cipher_ctx_st;

namespace cipherfs {

// Every key seals one object, so nonces are positions within it: 4 + 8 big-endian bytes.
struct Nonce {
  uint32_t domain = 0;
  uint64_t counter = 0;
};

// AES-256-GCM under one key, for messages below 2 GiB. Not thread-safe, but cheap to construct.
class Aead {
 public:
  static constexpr size_t kTagBytes = 16;

  explicit Aead(const SecretKey& key);

  // Writes plaintext.size() + kTagBytes bytes. `out` may be plaintext.data() itself.
  void Seal(Nonce nonce, std::string_view associated, std::string_view plaintext, char* out);

  // Writes sealed.size() - kTagBytes bytes. `out` may be sealed.data() itself. If authentication
  // fails, or `sealed` is shorter than a tag, returns false and leaves only zeros in `out`.
  [[nodiscard]] bool Open(Nonce nonce, std::string_view associated, std::string_view sealed,
                          char* out);

 private:
  std::unique_ptr<evp_cipher_ctx_st, void (*)(evp_cipher_ctx_st*)> context_;
};

}  // namespace cipherfs
