#pragma once

#include <memory>
#include <vector>

#include "vault/tree/cut.h"
#include "vault/tree/tenancies.h"

namespace cipherfs {

// The tree as the records of a cut make it, worked out on demand. It leaves out what was purged
// and, unless it is a snapshot's, the files whose versions were retired.
class PastTree final : public TreeView {
 public:
  static constexpr size_t kCacheBytes = 512 * kKiB;
  enum class Retired : uint8_t { kHidden, kShown };

  PastTree(Tree& tree, std::shared_ptr<const Cut> cut, Retired retired = Retired::kHidden)
      : TreeView(tree.index(), tree.owner()),
        tree_(tree),
        cut_(std::move(cut)),
        retired_(retired) {}

  StatusOr<std::shared_ptr<const pb::Node>> FindNode(NodeId id) override;
  StatusOr<std::optional<NodeId>> FindFileOfLoser(NodeId head) override;
  StatusOr<Candidates> CandidatesAt(NodeId directory, std::string_view name) override;
  Status ScanNames(NodeId directory, std::string_view first, NameVisitor visit) override;
  bool may_have_merged_directories() const override { return MayHaveRivals(); }
  bool may_have_conflicts() const override { return cut_->may_have_conflicts(); }
  bool counts_subdirectories() const override { return false; }
  bool uses_application_rules() const override { return cut_->uses_application_rules(); }

  // Whether a version that shows in this view is sure to have its content.
  StatusOr<bool> Keeps(NodeId file, VersionId version);

 private:
  // Whether two nodes can have one name.
  bool MayHaveRivals() const;
  Status FoldRecords(NodeId id, pb::Node& node);
  Status AddChildren(NodeId id, const pb::Node& present, pb::Node& directory);
  StatusOr<bool> Survives(NodeId id, const pb::Node& present, const pb::Node& directory);
  StatusOr<bool> Hides(NodeId id, const pb::Node& node, NodeId shown_as);
  // Returns whether earlier tenancies of the name can add more.
  StatusOr<bool> AddCandidates(const Tenancy& tenancy, std::string_view name, Candidates& all);

  Tree& tree_;
  const std::shared_ptr<const Cut> cut_;
  const Retired retired_;
  LruCache<NodeId, const pb::Node> nodes_{kCacheBytes};
  int survival_depth_ = 0;
};

}  // namespace cipherfs
