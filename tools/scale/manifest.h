#pragma once

#include <cstdint>
#include <fstream>
#include <string>

#include "vault/types.h"

namespace cipherfs::scale {

// One write of the fixture. The manifest has a line for each, in the order of their commits: the
// older versions by file, then the current ones.
struct ManifestLine {
  uint64_t order = 0;
  std::string key;
  std::string seed;
  NodeId file;
  VersionId version;
  uint64_t size = 0;
  int64_t mtime_ms = 0;
  std::string sha256;
  bool is_head = false;

  std::string ToText() const;
};

class ManifestReader {
 public:
  explicit ManifestReader(const std::string& path);

  // These throw at a malformed line. Peek gives null at the end.
  const ManifestLine* Peek() const { return next_ ? &*next_ : nullptr; }
  ManifestLine Take();

 private:
  void Advance();

  std::ifstream stream_;
  std::optional<ManifestLine> next_;
};

}  // namespace cipherfs::scale
