#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/functional/function_ref.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/lru_cache.h"
#include "storage/base/status.h"
#include "storage/index/index.h"
#include "vault/tree/proto_types.h"

namespace cipherfs {

// The user and group that open the vault, and own whatever names no other owner.
struct Owner {
  uint32_t uid = 0;
  uint32_t gid = 0;
};

// One of the things that show under a name.
struct Candidate {
  NodeId id;
  bool is_directory = false;

  friend auto operator<=>(const Candidate&, const Candidate&) = default;
};
using Candidates = absl::InlinedVector<Candidate, 1>;
using DirectorySet = std::vector<NodeId>;

Status DamagedRow();

// Index::Scan, for a visitor that can fail.
Status ScanRows(
    const Index& index, std::string_view prefix, std::string_view from,
    absl::FunctionRef<StatusOr<bool>(std::string_view key, std::string_view row)> visit);

// Empty if there is no such row.
template <class Message>
StatusOr<std::optional<Message>> ReadRow(const Index& index, std::string_view key) {
  CFS_ASSIGN_OR_RETURN(const auto row, index.Get(key));
  std::optional<Message> message;
  if (row && !ParseMessage(*row, message.emplace())) return DamagedRow();
  return message;
}

// ScanRows, for a table of messages. `visit` takes a key and its message, which it may move from.
template <class Message, class Visit>
Status ScanMessages(const Index& index, std::string_view prefix, std::string_view from,
                    Visit visit) {
  Message message;
  return ScanRows(index, prefix, from,
                  [&](std::string_view key, std::string_view row) -> StatusOr<bool> {
                    if (!ParseMessage(row, message)) return DamagedRow();
                    return visit(key, message);
                  });
}

// The state that some set of records gives: all of them, or those of a past moment. names.h and
// nodes.h apply the same rules to either. Not thread-safe.
class TreeView {
 public:
  TreeView(const Index& index, Owner owner) : index_(index), owner_(owner) {}
  virtual ~TreeView() = default;

  // Null if no record names the node. The tree's next Apply may change the result in place.
  virtual StatusOr<std::shared_ptr<const pb::Node>> FindNode(NodeId id) = 0;
  // A hint that FindNode is about to be asked for these.
  virtual Status Preload(std::span<const NodeId>) { return Ok(); }
  // The file in which a head lost a conflict.
  virtual StatusOr<std::optional<NodeId>> FindFileOfLoser(NodeId head) = 0;

  virtual StatusOr<Candidates> CandidatesAt(NodeId directory, std::string_view name) = 0;
  // Visits the names in use from `first` on, in order, until `visit` returns false.
  using NameVisitor = absl::FunctionRef<bool(std::string_view name, const Candidates&)>;
  virtual Status ScanNames(NodeId directory, std::string_view first, NameVisitor visit) = 0;

  // False promises that there are none.
  virtual bool may_have_merged_directories() const = 0;
  virtual bool may_have_conflicts() const = 0;
  virtual bool counts_subdirectories() const = 0;
  // Whether conflict copies of database sidecars and git refs get the names that those programs
  // need. False only for a snapshot that was taken without these rules.
  virtual bool uses_application_rules() const { return true; }

  // All the directories that show as one with `directory`, oldest first.
  StatusOr<DirectorySet> MergedWith(NodeId directory);

  StatusOr<std::optional<pb::Record>> FindRecord(NodeId node, RecordId id) const;
  // All the node's records from `first` on, in id order, until `visit` returns false.
  Status ScanRecords(NodeId node, RecordId first,
                     absl::FunctionRef<StatusOr<bool>(const pb::Record&)> visit) const;

  // The name of the device that wrote a log; empty until its LogStart has been applied.
  StatusOr<std::optional<std::string>> DeviceNameOf(LogId log) const;

  const Index& index() const { return index_; }
  Owner owner() const { return owner_; }

 protected:
  void ForgetMergedDirectories() { merged_.Clear(); }

 private:
  const Index& index_;
  const Owner owner_;
  LruCache<NodeId, const DirectorySet> merged_{4096};  // Weighed by count.
};

}  // namespace cipherfs
