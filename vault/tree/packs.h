#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/units/pack.h"
#include "vault/tree/tree.h"

namespace cipherfs {

// What the tree says of packs.

// `bytes` holds whole digests, back to back.
std::vector<Digest> SplitDigests(std::string_view bytes);

// Of a shared unit.
StatusOr<UnitLocations> LocateUnit(const Tree& tree, const Digest& unit);
// Empty if none are recorded.
StatusOr<std::string> BlockDigestsOf(const Tree& tree, const Digest& pack);
// Dropped, and not recorded again since.
StatusOr<bool> IsDropped(const Tree& tree, const Digest& pack);
// What a dropped pack held, if it was ever recorded.
StatusOr<std::optional<pb::Locator>> FormerLocatorOf(const Tree& tree, const Digest& pack);
// The same as a whole record, for the pack whose id starts with the 8 bytes of `tag`.
StatusOr<std::optional<pb::Record>> FindFormerLocatorByTag(const Tree& tree, uint64_t tag);
StatusOr<bool> WasEverCondemned(const Tree& tree, const Digest& pack);

struct OpenCondemnation {
  RecordId id;
  pb::Condemnation asked;
  std::vector<pb::Answer> answers = {};
};
// Oldest first.
StatusOr<std::vector<OpenCondemnation>> OpenCondemnations(const Tree& tree);

}  // namespace cipherfs
