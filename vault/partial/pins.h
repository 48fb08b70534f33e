#pragma once

#include <map>
#include <optional>
#include <string>

#include "vault/settings/settings.h"
#include "vault/types.h"

namespace cipherfs {

class Tree;

// What a Partial device keeps, by key, each with the node that was last seen there. A pin is for
// whatever has its key, so it outlasts an editor's save; while nothing has, it follows that node.
using Pins = std::map<std::string, NodeId>;

StatusOr<Pins> ReadPins(const Settings& settings);
Status WritePins(Settings& settings, const Pins& pins);

struct PinTarget {
  NodeId node;
  std::string key;
};
// Empty if it has none for now.
StatusOr<std::optional<PinTarget>> TargetOfPin(Tree& tree, const std::string& key,
                                               NodeId last_seen);

}  // namespace cipherfs
