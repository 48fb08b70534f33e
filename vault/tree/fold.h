#pragma once

#include <compare>
#include <cstdint>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "vault/tree/proto_types.h"

// One node's state as a function of its own records.

namespace cipherfs {

// A node before any record.
pb::Node BlankNode(NodeId id);

inline bool IsDirectoryMove(const pb::Record& record) {
  return S_ISDIR(record.place().type()) && IdOf(record.id()) != IdOf(record.node());
}

// The id that a record with a Version goes by.
inline VersionId VersionIdOf(const pb::Record& record) {
  return IdOf<VersionId>(record.version().adopted() ? record.node() : record.id());
}

// Adds a record's effect. Must see a node's records in id order, less its dropped moves.
void Fold(const pb::Record& record, pb::Node& node);

inline Location LocationOf(const pb::Entry& entry) {
  return {NodeOf(entry.directory()), entry.name()};
}

// One of the node's entries, or the one removed last. Null if it never had any.
const pb::Entry* LastEntry(const pb::Node& node);

// Whether the node has a name. The root has none.
bool IsShown(const pb::Node& node);

// Whether the file or one of its conflict copies has this content now.
bool ShowsVersion(const pb::Node& node, VersionId version);

// The head that shows as the file itself; null if nothing was ever saved in it.
const pb::Head* MainHead(const pb::Node& node);

// The entries at which a node shows: those not removed or, for a file that was edited or a
// directory that was filled while another device removed it, the one removed last.
std::vector<const pb::Entry*> ShownEntries(const pb::Node& node);

// Something that shows under a name. A file's losing heads go by their own ids.
struct Placement {
  Location location;
  NodeId id;

  friend auto operator<=>(const Placement&, const Placement&) = default;
};

// Sorted and without repeats.
std::vector<Placement> PlacementsOf(NodeId id, const pb::Node& node);

}  // namespace cipherfs
