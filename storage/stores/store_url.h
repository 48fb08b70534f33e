#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "storage/base/status.h"
#include "storage/disk/disk.h"

namespace cipherfs {

// Where a store is. Holds no secret. Failures to parse one are Failure::kBadInput.
struct StoreUrl {
  enum class Kind : uint8_t { kDirectory, kS3, kPeer };

  // From what a user typed: a path, a file:// URL, or s3://BUCKET/PREFIX with or without the
  // options of ToText().
  // A path is made absolute and its links are resolved, so do this in the user's own process.
  // `endpoint` and `region` are for S3 and may be empty.
  static StatusOr<StoreUrl> FromUser(std::string_view typed, std::string_view endpoint = {},
                                     std::string_view region = {}, Disk& disk = SystemDisk());
  // From HOST:PORT, where an IPv6 address is in brackets.
  static StatusOr<StoreUrl> FromPeerAddress(std::string_view typed);
  // The inverse of ToText(). Does no I/O.
  static StatusOr<StoreUrl> FromText(std::string_view text);
  // One line: "/a/directory", "s3://bucket/prefix?endpoint=https://host:9000&region=name" or
  // "peer://host:port".
  std::string ToText() const;

  friend bool operator==(const StoreUrl&, const StoreUrl&) = default;

  Kind kind = Kind::kDirectory;
  std::string path;  // Absolute and normal.

  std::string bucket;
  std::string prefix;    // No slash at either end; may be empty.
  std::string endpoint;  // SCHEME://HOST[:PORT], or empty for AWS. A peer's is HOST:PORT.
  std::string region;    // Empty for the default, us-east-1.
};

}  // namespace cipherfs
