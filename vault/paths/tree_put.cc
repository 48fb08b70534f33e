#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "vault/engine.h"
#include "vault/history/sqlite_files.h"
#include "vault/paths/key.h"
#include "vault/paths/staged_content.h"
#include "vault/paths/tree_transfer.h"
#include "vault/tree/edit_names.h"
#include "vault/tree/edit_nodes.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"
#include "vault/vault.h"

namespace cipherfs {
namespace {

// A turn at the tree's lock takes this many entries, or fewer once they hold that much.
constexpr size_t kBatchEntries = 128;
constexpr uint64_t kBatchBytes = 16 * kMiB;

class Import {
 public:
  Import(Engine& engine, std::vector<std::string_view> names, uint32_t umask)
      : engine_(engine), names_(std::move(names)), umask_(umask) {}

  Status Add(TreeEntry entry, const ByteSource& source) {
    if (entry.depth > next_depth_ || (entry.depth == 0) != (next_depth_ == 0) ||
        (entry.depth == 0 && !S_ISDIR(entry.mode))) {
      return Fail(Failure::kBadInput, "the entries of a tree must come depth first");
    }
    next_depth_ = entry.depth + (S_ISDIR(entry.mode) ? 1 : 0);
    CFS_RETURN_IF_ERROR(engine_.Admit(kRecordDiskBytes));
    Waiting waiting{std::move(entry)};
    if (S_ISREG(waiting.entry.mode)) {
      CFS_ASSIGN_OR_RETURN(waiting.staged, Stage(waiting.entry, source));
    }
    batch_bytes_ += waiting.entry.size;
    batch_.push_back(std::move(waiting));
    return batch_.size() < kBatchEntries && batch_bytes_ < kBatchBytes ? Ok() : Commit(false);
  }

  Status Commit(bool is_last) {
    const std::vector<Waiting> batch = std::exchange(batch_, {});
    batch_bytes_ = 0;
    return engine_.files().ReplaceAndShow([&](Transaction& transaction) -> Status {
      for (const Waiting& waiting : batch) {
        CFS_RETURN_IF_ERROR(LeaveDirectories(transaction, waiting.entry.depth));
        const Status placed = Place(transaction, waiting);
        if (!placed.ok()) return Annotate(placed, KeyOf(waiting.entry));
      }
      return is_last ? LeaveDirectories(transaction, 0) : Ok();
    });
  }

 private:
  struct Waiting {
    TreeEntry entry;
    StagedContent staged = {};
  };
  struct Directory {
    NodeId node;
    TreeEntry entry;
  };

  // Takes exactly the entry's bytes, as those of the next follow in `source`.
  StatusOr<StagedContent> Stage(const TreeEntry& entry, const ByteSource& source) {
    uint64_t left = entry.size;
    const auto bounded = [&](MutableBytes out) -> StatusOr<size_t> {
      if (left == 0) return 0;
      CFS_ASSIGN_OR_RETURN(const size_t size,
                           source(out.first(std::min<uint64_t>(out.size(), left))));
      if (size == 0) return Fail(Failure::kBadInput, entry.name + " ended early");
      left -= size;
      return size;
    };
    return StageContent(engine_, bounded, buffer_);
  }

  std::string KeyOf(const TreeEntry& entry) const {
    std::vector<std::string_view> names = names_;
    for (size_t depth = 1; depth < entry.depth; ++depth) names.push_back(open_[depth].entry.name);
    if (entry.depth > 0) names.push_back(entry.name);
    return JoinKey(names);
  }

  // Their times are set last, as each new entry changes them.
  Status LeaveDirectories(Transaction& transaction, size_t depth) {
    for (; open_.size() > depth; open_.pop_back()) {
      const auto& [node, entry] = open_.back();
      if (node == kRootNode) continue;
      CFS_RETURN_IF_ERROR(ChangeAttributes(
          transaction, node, {.permissions = entry.mode & ACCESSPERMS, .mtime = entry.mtime}));
    }
    return Ok();
  }

  Status Place(Transaction& transaction, const Waiting& waiting) {
    const TreeEntry& entry = waiting.entry;
    const auto first_new_node = transaction.next_id().As<NodeId>();
    NodeId node = kRootNode;
    if (waiting.staged.has_sqlite_header) {
      CFS_RETURN_IF_ERROR(
          RemoveOutdatedSidecars(transaction, {open_.back().node, entry.name}, first_record_id_));
    }
    if (entry.depth == 0) {
      first_record_id_ = transaction.next_id();
      for (const std::string_view name : names_) {
        CFS_ASSIGN_OR_RETURN(node, FindOrMake(transaction, {node, std::string(name)},
                                              {.mode = S_IFDIR | ACCESSPERMS, .umask = umask_}));
      }
    } else {
      CFS_ASSIGN_OR_RETURN(node, FindOrMake(transaction, {open_.back().node, entry.name},
                                            {.mode = entry.mode & (S_IFMT | ACCESSPERMS),
                                             .umask = 0,
                                             .device = entry.device,
                                             .link_target = entry.link_target}));
    }
    if (S_ISDIR(entry.mode)) {
      open_.push_back({node, entry});
      return Ok();
    }
    if (!S_ISREG(entry.mode)) return ChangeAttributes(transaction, node, {.mtime = entry.mtime});

    CFS_ASSIGN_OR_RETURN(const Attributes old, AttributesOf(transaction.tree(), node));
    if (node < first_new_node && (old.mode & ALLPERMS) != (entry.mode & ACCESSPERMS)) {
      CFS_RETURN_IF_ERROR(
          ChangeAttributes(transaction, node, {.permissions = entry.mode & ACCESSPERMS}));
    }
    return SaveVersion(transaction, node,
                       {old.version, waiting.staged.content, entry.mtime, transaction.now()})
        .status();
  }

  // Links and special files have no versions, so they are replaced.
  static StatusOr<NodeId> FindOrMake(Transaction& transaction, const Location& location,
                                     const NewNode& wanted) {
    Tree& tree = transaction.tree();
    StatusOr<NodeId> made = CreateNode(transaction, location, wanted);
    if (PosixErrorOf(made.status()) != EEXIST) return made;
    CFS_ASSIGN_OR_RETURN(const auto resident, Resolve(tree, location.directory, location.name));
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, resident->id));
    if (view.node->type() != (wanted.mode & S_IFMT)) {
      return Fail(Failure::kOther, "the vault has another kind of file there; remove or rename it");
    }
    if (S_ISREG(wanted.mode) || S_ISDIR(wanted.mode)) return resident->id;
    CFS_RETURN_IF_ERROR(RemoveName(transaction, location, false));
    return CreateNode(transaction, location, wanted);
  }

  Engine& engine_;
  const std::vector<std::string_view> names_;
  const uint32_t umask_;
  std::string buffer_ = std::string(kStagingBufferBytes, '\0');
  uint32_t next_depth_ = 0;  // The greatest that the next entry may have.
  std::vector<Waiting> batch_;
  uint64_t batch_bytes_ = 0;
  RecordId first_record_id_;
  std::vector<Directory> open_;  // From the top down to the latest entry that was placed.
};

}  // namespace

Status PutTree(Vault& vault, std::string_view key, const TreeSource& entries,
               const ByteSource& content, uint32_t umask) {
  Engine& engine = vault.engine();
  CFS_ASSIGN_OR_RETURN(std::vector<std::string_view> names, SplitKey(key));
  CFS_RETURN_IF_ERROR(engine.Admit(1));
  // What was written before the put must be the earlier version.
  CFS_RETURN_IF_ERROR(engine.files().SaveAllWrites());
  Import import(engine, std::move(names), umask);
  while (true) {
    CFS_ASSIGN_OR_RETURN(std::optional<TreeEntry> entry, entries());
    if (!entry) break;
    CFS_RETURN_IF_ERROR(import.Add(*std::move(entry), content));
  }
  CFS_RETURN_IF_ERROR(import.Commit(true));
  return vault.Sync();
}

}  // namespace cipherfs
