#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "storage/base/bytes.h"
#include "storage/crypto/kdf.h"
#include "storage/crypto/secret.h"

namespace cipherfs {

class Random {  // Thread-safe.
 public:
  virtual ~Random() = default;
  virtual void Fill(MutableBytes out) = 0;

  SecretKey NewKey() {
    SecretKey key;
    Fill(key.Writable());
    return key;
  }
  uint64_t NewNumber() {
    std::array<char, sizeof(uint64_t)> bytes{};
    Fill(bytes);
    return LoadBigEndian<uint64_t>(bytes.data());
  }
  std::string NewSalt() {
    std::string salt(kSaltBytes, '\0');
    Fill(salt);
    return salt;
  }
};

// OpenSSL's generator.
Random& SystemRandom();

}  // namespace cipherfs
