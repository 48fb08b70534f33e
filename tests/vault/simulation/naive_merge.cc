#include "tests/vault/simulation/naive_merge.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/time/time.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <vector>

#include "vault/tree/proto_types.h"

namespace cipherfs {
namespace {

struct Entry {
  Location location;
  RecordId placed;
  std::optional<RecordId> removed = {};
};

struct Node {
  uint32_t type = 0;
  uint32_t permissions = 0;
  std::map<RecordId, Entry> entries;
  std::map<VersionId, int64_t> versions;  // With the second in which each was recorded.
  std::set<VersionId> parents;            // Of versions and of tombstones.
};

// Something that claims a name.
struct Claim {
  Shown shown;
  RecordId placed;
  RecordId change;  // Its version, or else its creation.
  int64_t seconds = 0;

  auto rank() const { return std::tuple(std::max(placed, change), change); }
};

class Merge {
 public:
  // In id order, so that the latest word stands (rule 1).
  explicit Merge(const RecordSet& records) {
    for (const auto& [id, record] : records) {
      if (record.has_log_start()) devices_[id.log] = record.log_start().device_name();
      if (record.has_place()) AddPlace(id, NodeOf(record.node()), record.place());
      Node& node = nodes_[NodeOf(record.node())];
      if (record.has_unlink()) {
        Entry& entry = node.entries.at(IdOf(record.unlink().entry()));
        entry.removed = entry.removed.value_or(id);
      }
      if (record.attr().has_permissions()) node.permissions = record.attr().permissions();
      if (record.has_version()) AddVersion(record, node);
    }
  }

  // What shows under a path that stands for all of `directories` (rule 5).
  ShownTree List(const std::set<NodeId>& directories, const std::string& prefix) const {
    ShownTree tree;
    auto claimed = ClaimsIn(directories);
    std::set<std::string> taken;
    for (const auto& [name, claims] : claimed) taken.insert(name);
    for (auto& [name, claims] : claimed) {
      const std::string path = absl::StrCat(prefix, "/", name);
      std::set<NodeId> merged;
      for (const Claim& claim : claims) {
        if (S_ISDIR(claim.shown.mode)) merged.insert(claim.shown.node);
      }
      if (!merged.empty()) {
        tree[path] = {*merged.begin(), S_IFDIR | nodes_.at(*merged.begin()).permissions};
        tree.merge(List(merged, path));
      }
      // Rule 6. A file that was linked here twice shows once.
      std::ranges::sort(claims, std::greater(), &Claim::rank);
      std::set<NodeId> done = merged;
      for (const Claim& claim : claims) {
        if (!done.insert(claim.shown.node).second) continue;
        std::string shown_as = name;
        for (uint64_t attempt = 0; done.size() > 1 && taken.contains(shown_as); ++attempt) {
          shown_as = CopyName(name, claim, attempt);
        }
        taken.insert(shown_as);
        tree[absl::StrCat(prefix, "/", shown_as)] = claim.shown;
      }
    }
    return tree;
  }

 private:
  void AddPlace(RecordId id, NodeId node, const pb::Place& place) {
    const NodeId directory = NodeOf(place.directory());
    // Rule 2.
    for (NodeId at = directory; at != kRootNode;
         at = nodes_.at(at).entries.begin()->second.location.directory) {
      if (at == node) return;
    }
    nodes_[node].type = place.type();
    nodes_[node].entries[IdOf(place.entry())] = {{directory, place.name()}, id};
  }

  static void AddVersion(const pb::Record& record, Node& node) {
    const pb::Version& version = record.version();
    if (version.adopted()) {
      node.versions.emplace(IdOf<VersionId>(record.node()), record.wall().seconds());
      return;
    }
    for (const pb::Id& parent : version.parents()) node.parents.insert(IdOf<VersionId>(parent));
    if (version.has_content())
      node.versions[IdOf<VersionId>(record.id())] = record.wall().seconds();
  }

  static std::vector<VersionId> HeadsOf(const Node& node) {
    std::vector<VersionId> heads;
    for (const auto& [version, seconds] : node.versions) {
      if (!node.parents.contains(version)) heads.push_back(version);
    }
    return heads;
  }

  // The entries that are not removed or, if all are, the one removed last.
  static std::vector<Entry> EntriesOf(const Node& node) {
    std::vector<Entry> kept;
    std::optional<Entry> last;
    for (const auto& [id, entry] : node.entries) {
      if (!entry.removed) kept.push_back(entry);
      if (!last || entry.removed > last->removed) last = entry;
    }
    if (kept.empty() && last) kept.push_back(*last);
    return kept;
  }

  std::map<std::string, std::vector<Claim>> ClaimsIn(const std::set<NodeId>& directories) const {
    std::map<std::string, std::vector<Claim>> claims;
    for (const auto& [id, node] : nodes_) {
      for (const Entry& entry : EntriesOf(node)) {
        if (!directories.contains(entry.location.directory)) continue;
        // Rules 3 and 4.
        if (entry.removed && HeadsOf(node).empty() && ClaimsIn({id}).empty()) continue;
        AddClaims(id, node, entry, claims[entry.location.name]);
      }
    }
    return claims;
  }

  static void AddClaims(NodeId id, const Node& node, const Entry& entry,
                        std::vector<Claim>& claims) {
    const uint32_t mode = node.type | node.permissions;
    if (node.versions.empty()) {
      const auto seconds = static_cast<int64_t>(id.time / Timestamp::kNanosPerSecond);
      claims.push_back({{id, mode}, entry.placed, id.As<RecordId>(), seconds});
      return;
    }
    std::vector<VersionId> heads = HeadsOf(node);
    // A name that outlasts the file's deletion shows its last version.
    if (heads.empty()) heads.push_back(node.versions.rbegin()->first);
    for (const VersionId head : heads) {
      const NodeId shown_as = head == heads.back() ? id : head.As<NodeId>();
      claims.push_back(
          {{shown_as, mode, head}, entry.placed, head.As<RecordId>(), node.versions.at(head)});
    }
  }

  std::string CopyName(const std::string& name, const Claim& claim, uint64_t attempt) const {
    const size_t dot = std::min(name.rfind('.'), name.size());
    return absl::StrFormat(
        "%s (conflict %s %s %06x)%s", name.substr(0, dot), devices_.at(claim.change.log),
        absl::FormatTime("%Y-%m-%d", absl::FromUnixSeconds(claim.seconds), absl::UTCTimeZone()),
        ((claim.change.time + attempt) ^ claim.change.log) & 0xFFFFFFU, name.substr(dot));
  }

  std::map<NodeId, Node> nodes_;
  std::map<LogId, std::string> devices_;
};

}  // namespace

ShownTree MergeNaively(const RecordSet& records) { return Merge(records).List({kRootNode}, ""); }

}  // namespace cipherfs
