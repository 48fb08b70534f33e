#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "storage/base/status.h"
#include "storage/crypto/random.h"

namespace cipherfs {

using SettingsMap = std::map<std::string, std::string, std::less<>>;

// The stored form of a device's settings.
//
//   preamble | salt (32) | pb::SettingsFile, sealed under HKDF(local key, salt) | tag (16)
struct SettingsFile {
  static constexpr std::string_view kMagic = "CFSSETTG";
  static constexpr size_t kMaxBytes = 256 * kKiB;

  // Fails with Damage or NewerFormat.
  static StatusOr<SettingsFile> Open(std::string_view bytes, const SecretKey& local_key);
  // Fails with kBadInput past kMaxBytes.
  StatusOr<std::string> Seal(const SecretKey& local_key, Random& random) const;

  uint64_t generation = 0;  // 0 for settings that were never stored.
  SettingsMap values;

  friend bool operator==(const SettingsFile&, const SettingsFile&) = default;
};

}  // namespace cipherfs
