#include "vault/tree/versions.h"

#include <cerrno>

#include "vault/tree/fold.h"
#include "vault/tree/rows.h"

namespace cipherfs {

std::string VersionKey(NodeId node, VersionId version) {
  return rows::Key(rows::kVersion, node, rows::Reversed(version));
}

StatusOr<std::optional<pb::VersionSummary>> FindVersion(const Index& index, NodeId node,
                                                        VersionId version) {
  CFS_ASSIGN_OR_RETURN(auto summary, ReadRow<pb::VersionSummary>(index, VersionKey(node, version)));
  if (summary && !summary->has_record()) summary.reset();
  return summary;
}

Status ScanVersions(const Index& index, NodeId node, VersionId end,
                    absl::FunctionRef<bool(VersionId, pb::VersionSummary&)> visit) {
  return ScanMessages<pb::VersionSummary>(
      index, rows::Key(rows::kVersion, node), VersionKey(node, end) + '\0',
      [&](std::string_view key, pb::VersionSummary& summary) {
        return !summary.has_record() || visit(rows::LastReversedId<VersionId>(key), summary);
      });
}

StatusOr<pb::Content> ContentOf(const Tree& tree, NodeId node, VersionId version) {
  CFS_ASSIGN_OR_RETURN(const auto summary, FindVersion(tree.index(), node, version));
  if (!summary) return PosixError(ENOENT, "version " + version.Hex());
  CFS_ASSIGN_OR_RETURN(const auto record, tree.FindRecord(node, IdOf(summary->record())));
  if (!record) return DamagedRow();
  return record->version().content();
}

StatusOr<pb::Retirement> RetirementOf(const Tree& tree, NodeId node, VersionId version) {
  if (!tree.totals().has_retired()) return pb::KEPT;
  CFS_ASSIGN_OR_RETURN(const auto summary,
                       ReadRow<pb::VersionSummary>(tree.index(), VersionKey(node, version)));
  return summary ? summary->retirement() : pb::KEPT;
}

StatusOr<pb::Retirement> StandingOf(Tree& tree, NodeId node, VersionId version) {
  if (!tree.totals().has_retired()) return pb::KEPT;
  CFS_ASSIGN_OR_RETURN(const auto state, tree.FindNode(node));
  if (state &&
      (ShowsVersion(*state, version) || (IsShown(*state) && MainHead(*state) == nullptr))) {
    return pb::KEPT;
  }
  return RetirementOf(tree, node, version);
}

StatusOr<bool> IsKept(Tree& tree, NodeId node, VersionId version) {
  CFS_ASSIGN_OR_RETURN(const pb::Retirement standing, StandingOf(tree, node, version));
  return standing == pb::KEPT;
}

Status RetiredVersion(VersionId version) {
  return PosixError(ENOENT, "version " + version.Hex() + " has been retired");
}

void RetireList::Add(NodeId node, VersionId version) {
  node.AppendTo(versions_);
  version.AppendTo(versions_);
}

size_t RetireList::size() const { return versions_.size() / rows::kRetiredVersionBytes; }

void RetireList::AddTo(Transaction& transaction, pb::Retirement reason) const {
  if (versions_.empty()) return;
  pb::Retire& retire = *transaction.Add().mutable_retire();
  retire.set_reason(reason);
  retire.set_versions(versions_);
}

}  // namespace cipherfs
