#include "vault/paths/transfer.h"

#include <algorithm>
#include <cerrno>
#include <span>
#include <string>

#include "vault/engine.h"
#include "vault/history/history.h"
#include "vault/history/sqlite_files.h"
#include "vault/paths/key.h"
#include "vault/paths/staged_content.h"
#include "vault/tree/edit_names.h"
#include "vault/tree/edit_nodes.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"
#include "vault/tree/rows.h"

namespace cipherfs {
namespace {

using Names = std::span<const std::string_view>;

// Bounds what one put adds to the index while it holds the tree's lock.
constexpr size_t kMaxNewDirectories = 4096;

Status NotAFile(std::string_view key, uint32_t mode) {
  if (S_ISDIR(mode)) return PosixError(EISDIR, key.empty() ? "the vault's root" : key);
  return Fail(Failure::kOther, std::string(key) + " is not a regular file");
}

// The deepest node on the way to a key, and the names that are left.
struct Reached {
  NodeId node = kRootNode;
  Names missing;
};

StatusOr<Reached> ReachForPut(Tree& tree, std::string_view key, Names names) {
  Reached reached{.missing = names};
  while (!reached.missing.empty()) {
    CFS_ASSIGN_OR_RETURN(const auto resident, Resolve(tree, reached.node, reached.missing.front()));
    if (!resident) {
      if (reached.missing.size() <= kMaxNewDirectories) return reached;
      return Fail(Failure::kBadInput, "a put makes at most 4096 directories");
    }
    reached = {.node = resident->id, .missing = reached.missing.subspan(1)};
    if (!reached.missing.empty() && !resident->is_directory) {
      return Fail(Failure::kOther, "cannot make " + std::string(key) + ": " + resident->shown_as +
                                       " is not a directory");
    }
  }
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, reached.node));
  if (!S_ISREG(view.node->type())) return NotAFile(key, view.node->type());
  return reached;
}

Status RemoveSidecarsOfKey(Transaction& transaction, Names names) {
  NodeId directory = kRootNode;
  for (const std::string_view name : names.first(names.size() - 1)) {
    CFS_ASSIGN_OR_RETURN(const auto resident, Resolve(transaction.tree(), directory, name));
    if (!resident || !resident->is_directory) return Ok();
    directory = resident->id;
  }
  return RemoveOutdatedSidecars(transaction, {directory, std::string(names.back())});
}

StatusOr<Attributes> CommitPut(Transaction& transaction, std::string_view key, Names names,
                               uint32_t umask, const StagedContent& staged) {
  Tree& tree = transaction.tree();
  if (staged.has_sqlite_header) {
    CFS_RETURN_IF_ERROR(ReachForPut(tree, key, names).status());
    CFS_RETURN_IF_ERROR(RemoveSidecarsOfKey(transaction, names));
  }
  CFS_ASSIGN_OR_RETURN(const Reached reached, ReachForPut(tree, key, names));
  NodeId node = reached.node;
  for (const std::string_view& name : reached.missing) {
    const uint32_t mode = &name == &names.back() ? S_IFREG | 0666 : S_IFDIR | 0777;
    CFS_ASSIGN_OR_RETURN(
        node, CreateNode(transaction, {node, std::string(name)}, {.mode = mode, .umask = umask}));
  }
  CFS_ASSIGN_OR_RETURN(const Attributes old, AttributesOf(tree, node));
  CFS_RETURN_IF_ERROR(SaveVersion(transaction, node,
                                  {.parent = old.version,
                                   .content = staged.content,
                                   .mtime = transaction.now(),
                                   .ctime = transaction.now()})
                          .status());
  return AttributesOf(tree, node);
}

// Null if nothing was ever saved in the file.
StatusOr<std::unique_ptr<FileHandle>> OpenSaved(Vault& vault, std::string_view key) {
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string_view> names, SplitKey(key));
  CFS_ASSIGN_OR_RETURN(const Attributes found, FindKey(vault, names));
  if (!S_ISREG(found.mode)) return NotAFile(key, found.mode);
  // Reading a version, and not the open file, keeps what is written meanwhile out of the result.
  CFS_RETURN_IF_ERROR(vault.engine().files().SaveWrites(found.node));
  CFS_ASSIGN_OR_RETURN(const Attributes saved, vault.GetAttributes(found.node));
  if (!saved.version) return nullptr;
  return vault.OpenFile(found.node, {.version = saved.version});
}

StatusOr<std::unique_ptr<FileHandle>> OpenVersion(Vault& vault, std::string_view key,
                                                  VersionId version) {
  CFS_ASSIGN_OR_RETURN(const HistoryEntry found, FindInHistory(vault, key, version));
  return vault.OpenFile(found.file, {.version = version});
}

}  // namespace

StatusOr<Attributes> PutFile(Vault& vault, std::string_view key, const ByteSource& source,
                             uint32_t umask) {
  Engine& engine = vault.engine();
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string_view> names, SplitKey(key));
  if (key.ends_with('/')) return Fail(Failure::kBadInput, "a file's key cannot end in a slash");
  CFS_RETURN_IF_ERROR(engine.Admit(1));
  CFS_RETURN_IF_ERROR(
      engine.ledger().Read([&](Tree& tree) { return ReachForPut(tree, key, names); }).status());
  std::string buffer(kStagingBufferBytes, '\0');
  CFS_ASSIGN_OR_RETURN(const StagedContent staged, StageContent(engine, source, buffer));

  // What was written before the put must be the earlier version.
  if (staged.has_sqlite_header) {
    CFS_RETURN_IF_ERROR(engine.files().SaveAllWrites());
  } else if (const StatusOr<Attributes> old = FindKey(vault, names); old.ok()) {
    CFS_RETURN_IF_ERROR(engine.files().SaveWrites(old->node));
  }
  Attributes saved;
  CFS_RETURN_IF_ERROR(engine.files().ReplaceAndShow([&](Transaction& transaction) -> Status {
    CFS_ASSIGN_OR_RETURN(saved, CommitPut(transaction, key, names, umask, staged));
    return Ok();
  }));
  CFS_RETURN_IF_ERROR(vault.Sync());
  return saved;
}

StatusOr<std::unique_ptr<FileHandle>> OpenKey(Vault& vault, std::string_view key,
                                              std::optional<VersionId> version) {
  return version ? OpenVersion(vault, key, *version) : OpenSaved(vault, key);
}

StatusOr<uint64_t> GetFile(Vault& vault, std::string_view key, const ByteSink& sink,
                           ByteRange range, std::optional<VersionId> version) {
  CFS_ASSIGN_OR_RETURN(const auto file, OpenKey(vault, key, version));
  return file ? StreamFile(*file, sink, range) : 0;
}

StatusOr<uint64_t> StreamFile(FileHandle& file, const ByteSink& sink, ByteRange range) {
  const uint64_t length = std::min(range.length, file.size() - std::min(range.offset, file.size()));
  std::string scratch(std::min<uint64_t>(length, Prefetcher::kChunkBytes), '\0');
  uint64_t done = 0;
  while (done < length) {
    const MutableBytes room = MutableBytes(scratch).first(std::min(length - done, scratch.size()));
    CFS_ASSIGN_OR_RETURN(const SharedBytes part, file.View(range.offset + done, room));
    if (part.bytes.empty()) return Fail(Failure::kOther, "the file shrank while it was being read");
    CFS_RETURN_IF_ERROR(sink(part.bytes));
    done += part.bytes.size();
  }
  return done;
}

StatusOr<VersionId> ParseVersionId(std::string_view hex) {
  const std::optional<std::string> bytes = FromHex(hex);
  if (!bytes || bytes->size() != rows::kIdBytes) {
    return Fail(Failure::kBadInput, "'" + std::string(hex) +
                                        "' is not a version id, which is 32 lower-case hex digits");
  }
  return rows::LoadId<VersionId>(*bytes);
}

}  // namespace cipherfs
