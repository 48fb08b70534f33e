#pragma once

#include <absl/functional/function_ref.h>

#include <optional>
#include <string>

#include "vault/tree/transaction.h"

// A file's versions, and which of them are retired.
namespace cipherfs {

inline constexpr VersionId kLastVersionId{.time = ~uint64_t{0}, .log = ~uint64_t{0}};

std::string VersionKey(NodeId node, VersionId version);

// Empty unless the node has that version.
StatusOr<std::optional<pb::VersionSummary>> FindVersion(const Index& index, NodeId node,
                                                        VersionId version);
// The versions older than `end`, newest first, until `visit` returns false.
Status ScanVersions(const Index& index, NodeId node, VersionId end,
                    absl::FunctionRef<bool(VersionId, pb::VersionSummary&)> visit);
// ENOENT unless the node has that version. Its units are gone if nothing keeps it.
StatusOr<pb::Content> ContentOf(const Tree& tree, NodeId node, VersionId version);

// What records say. A version that shows is kept whatever they say.
StatusOr<pb::Retirement> RetirementOf(const Tree& tree, NodeId node, VersionId version);
// KEPT also if the version shows. A node's own id stands for the node without a version.
StatusOr<pb::Retirement> StandingOf(Tree& tree, NodeId node, VersionId version);

StatusOr<bool> IsKept(Tree& tree, NodeId node, VersionId version);
// The ENOENT for asking for one that is not.
Status RetiredVersion(VersionId version);

// Gathers versions for one Retire record.
class RetireList {
 public:
  static constexpr size_t kEnoughVersions = 4096;

  void Add(NodeId node, VersionId version);
  size_t size() const;
  // Adds the record, unless the list is empty.
  void AddTo(Transaction& transaction, pb::Retirement reason) const;

 private:
  std::string versions_;
};

}  // namespace cipherfs
