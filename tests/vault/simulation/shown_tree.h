#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "storage/base/status.h"
#include "vault/types.h"

namespace cipherfs {

class Vault;

struct Shown {
  NodeId node;
  uint32_t mode = 0;
  std::optional<VersionId> version = {};

  friend bool operator==(const Shown&, const Shown&) = default;
};

// By path, such as "/a/b". The root is left out.
using ShownTree = std::map<std::string, Shown>;

// Fails if a name is listed twice, or if looking it up finds something else.
StatusOr<std::map<std::string, Attributes>> ReadAllAttributes(Vault& vault);
StatusOr<ShownTree> ReadTree(Vault& vault);

// A line for each path.
std::string Describe(const ShownTree& tree);

}  // namespace cipherfs
