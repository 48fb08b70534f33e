#pragma once

#include <absl/container/node_hash_map.h>

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "vault/tree/fold.h"
#include "vault/tree/tree.h"

namespace cipherfs {

// One run of Tree::Apply: stores the records, brings their nodes up to date, then the names that
// those show under, and so on upwards while visibility flips.
class Applier {
 public:
  explicit Applier(Tree& tree) : tree_(tree), index_(tree.writable_index_), totals_(tree.totals_) {}

  Status Run(std::span<const pb::Record* const> records);

  // Makes the units of a well-formed Locator readable ahead of the records before it. It does not
  // count as applied, so that snapshots still cover a prefix of each log; Run must get it later.
  Status PreloadLocator(const pb::Record& record) { return AddLocator(record, /*is_late=*/true); }

 private:
  // What the rest of the index currently says of a node.
  struct Shown {
    std::vector<Placement> placements;
    bool is_directory = false;
    bool is_survivor = false;
    uint64_t count = 0;
    uint64_t bytes = 0;
  };
  // What makes a file's cached pages wrong when it changes.
  struct Content {
    RecordId head;
    Timestamp mtime;
    bool is_shown = false;  // What is written to a file that another has removed must survive.

    static Content Of(const pb::Node& node);
    friend bool operator==(const Content&, const Content&) = default;
  };
  struct Edit {
    std::shared_ptr<pb::Node> node;
    Shown shown;
    bool queued = false;
    Content content_before = {};
  };

  static Shown ShownOf(NodeId id, const pb::Node& node);
  StatusOr<pb::Node*> EditNode(NodeId id);

  Status AddRecord(const pb::Record& record);
  // A record is late if one with a later id was applied before it.
  Status AddBody(const pb::Record& record, bool is_late);
  Status AddNodeRecord(const pb::Record& record, bool is_late);
  Status TouchDirectory(const pb::Id& directory, const pb::Record& record);
  Status Refold(NodeId id);

  // In directory_moves.cc.
  Status AddDirectoryPlace(const pb::Record& record);
  StatusOr<bool> WouldMakeCycle(RecordId move, NodeId node, NodeId target);
  StatusOr<std::optional<NodeId>> ParentBefore(NodeId directory, RecordId moment);

  // In apply_packs.cc.
  Status AddLocator(const pb::Record& record, bool is_late);
  Status AddDrop(const pb::Record& record);
  Status RemoveLocator(const pb::Locator& locator);
  Status AddBlocks(const pb::Record& record);
  Status AddCondemnation(const pb::Record& record);
  void EndCondemnation(RecordId condemnation);

  // In apply_history.cc.
  Status AddVersionSummary(const pb::Record& record, bool is_late);
  Status AddRetire(const pb::Retire& retire);
  Status AddSnapshot(const pb::Record& record);
  Status AddSetting(const pb::Record& record);

  void ReportChange(NodeId id, const Edit& edit, TreeChanges& changes);
  Status Reconcile(NodeId id, Edit& edit);
  Status SetShown(NodeId node, const Placement& placement, bool is_directory, bool shown);

  Tree& tree_;
  Index& index_;
  pb::Totals& totals_;
  absl::node_hash_map<NodeId, Edit> edits_;
  std::vector<NodeId> queue_;
};

}  // namespace cipherfs
