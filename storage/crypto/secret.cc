#include "storage/crypto/secret.h"

#include <openssl/crypto.h>

#include <algorithm>
#include <utility>

namespace cipherfs {

void Wipe(MutableBytes bytes) {
  if (!bytes.empty()) OPENSSL_cleanse(bytes.data(), bytes.size());
}

SecretKey::~SecretKey() { Wipe(bytes_); }

std::optional<SecretKey> SecretKey::From(std::string_view bytes) {
  if (bytes.size() != kSize) return std::nullopt;
  SecretKey key;
  std::ranges::copy(bytes, key.bytes_.begin());
  return key;
}

bool SecretKey::Matches(std::string_view bytes) const {
  return bytes.size() == kSize && CRYPTO_memcmp(bytes_.data(), bytes.data(), kSize) == 0;
}

SecretBytes& SecretBytes::operator=(SecretBytes&& other) noexcept {
  bytes_.swap(other.bytes_);  // `other` wipes what was here.
  return *this;
}

void SecretBytes::Append(std::string_view bytes) {
  Resize(size() + bytes.size());
  std::ranges::copy(bytes, Writable().last(bytes.size()).begin());
}

void SecretBytes::Resize(size_t size) {
  if (size < bytes_.size()) Wipe(Writable().subspan(size));
  if (size > bytes_.capacity()) {
    std::vector<char> larger;
    larger.reserve(std::max(size, 2 * bytes_.capacity()));
    larger.assign(bytes_.begin(), bytes_.end());
    Wipe(bytes_);
    bytes_ = std::move(larger);
  }
  bytes_.resize(size);
}

}  // namespace cipherfs
