#include "vault/vault.h"

#include <cerrno>
#include <utility>

#include "storage/base/log.h"
#include "vault/engine.h"
#include "vault/files/unlink_file.h"
#include "vault/partial/partial.h"
#include "vault/paths/conflicts.h"
#include "vault/sync/reference_guard.h"
#include "vault/tree/edit_names.h"
#include "vault/tree/edit_nodes.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"
#include "vault/tree/settle.h"
#include "vault/tree/sidecar_name.h"

namespace cipherfs {
namespace {

// A name must not reach the disk before the content that was written under the old one.
Status PrepareRename(Engine& engine, const Location& location) {
  CFS_ASSIGN_OR_RETURN(const auto resident, engine.ledger().Read([&](Tree& tree) {
    return Resolve(tree, location.directory, location.name);
  }));
  if (!resident) return Ok();
  CFS_RETURN_IF_ERROR(PrepareReference(engine, resident->id));
  return engine.files().SaveVersionOf(resident->id);
}

// A losing head stops being a node when another device resolves its conflict, which would leave an
// open handle nowhere to save. So it becomes a file of its own before it is written.
Status ForkIfLosingHead(Engine& engine, NodeId node) {
  const bool is_losing_head = engine.ledger().Read([&](Tree& tree) {
    if (!tree.may_have_conflicts()) return false;
    const StatusOr<NodeView> view = ViewNode(tree, node);
    return view.ok() && view->is_losing_head();
  });
  if (!is_losing_head) return Ok();
  return engine.Write(0, [&](Transaction& edit) { return SettleNode(edit, node).status(); });
}

}  // namespace

StatusOr<std::unique_ptr<Vault>> Vault::Open(std::unique_ptr<UnlockedVault> unlocked,
                                             const VaultOptions& options) {
  CFS_ASSIGN_OR_RETURN(auto engine, Engine::Start(std::move(unlocked), options));
  return std::unique_ptr<Vault>(new Vault(std::move(engine)));
}

Vault::Vault(std::unique_ptr<Engine> engine) : engine_(std::move(engine)) {}

Vault::~Vault() {
  if (const Status status = Close(); !status.ok()) LogWarning(MessageOf(status));
}

Status Vault::Close() { return engine_ ? Engine::Stop(std::move(engine_)) : Ok(); }

StatusOr<std::optional<Attributes>> Vault::Lookup(NodeId directory, std::string_view name,
                                                  const Moment& at) {
  std::optional<Attributes> found;
  CFS_RETURN_IF_ERROR(
      engine_->ReadAttributes(at, [&](TreeView& tree, OpenFiles::Amend amend) -> Status {
        CFS_RETURN_IF_ERROR(ViewDirectory(tree, directory).status());
        CFS_ASSIGN_OR_RETURN(const auto resident, Resolve(tree, directory, name));
        if (!resident) return Ok();
        CFS_ASSIGN_OR_RETURN(found, AttributesOf(tree, resident->id));
        amend(*found);
        return Ok();
      }));
  return found;
}

StatusOr<Attributes> Vault::GetAttributes(NodeId node, const Moment& at) {
  Attributes attributes;
  CFS_RETURN_IF_ERROR(
      engine_->ReadAttributes(at, [&](TreeView& tree, OpenFiles::Amend amend) -> Status {
        CFS_ASSIGN_OR_RETURN(attributes, AttributesOf(tree, node));
        amend(attributes);
        return Ok();
      }));
  return attributes;
}

StatusOr<NodeId> Vault::GetParent(NodeId directory, const Moment& at) {
  return engine_->Read(at, [&](TreeView& tree) { return ParentOf(tree, directory); });
}

StatusOr<std::vector<Location>> Vault::GetNames(NodeId node) {
  return engine_->ledger().Read([&](Tree& tree) { return NamesOf(tree, node); });
}

StatusOr<std::string> Vault::GetPath(NodeId node) {
  return engine_->ledger().Read([&](Tree& tree) { return PathOf(tree, node); });
}

StatusOr<std::vector<NodeId>> Vault::GetMergedDirectories(NodeId directory) {
  return engine_->ledger().Read([&](Tree& tree) { return tree.MergedWith(directory); });
}

StatusOr<std::string> Vault::ReadLink(NodeId node, const Moment& at) {
  return engine_->Read(at, [&](TreeView& tree) -> StatusOr<std::string> {
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, node));
    if (!S_ISLNK(view.node->type())) return PosixError(EINVAL);
    return view.node->attributes().link_target();
  });
}

StatusOr<std::vector<DirectoryEntry>> Vault::List(NodeId directory, std::string_view after,
                                                  size_t limit, const Moment& at) {
  std::vector<DirectoryEntry> entries;
  CFS_RETURN_IF_ERROR(
      engine_->ReadAttributes(at, [&](TreeView& tree, OpenFiles::Amend amend) -> Status {
        CFS_ASSIGN_OR_RETURN(entries, ListEntries(tree, directory, after, limit));
        for (DirectoryEntry& entry : entries) amend(entry.attributes);
        return Ok();
      }));
  return entries;
}

StatusOr<std::optional<std::string>> Vault::FindPosition(
    NodeId directory, const std::function<bool(std::string_view)>& matches) {
  return engine_->ledger().Read(
      [&](Tree& tree) { return cipherfs::FindPosition(tree, directory, matches); });
}

StatusOr<Attributes> Vault::Create(const Location& location, const NewNode& node) {
  Attributes attributes;
  CFS_RETURN_IF_ERROR(engine_->Write(kRecordDiskBytes, [&](Transaction& transaction) -> Status {
    CFS_ASSIGN_OR_RETURN(const NodeId id, CreateNode(transaction, location, node));
    CFS_ASSIGN_OR_RETURN(attributes, AttributesOf(transaction.tree(), id));
    return Ok();
  }));
  return attributes;
}

StatusOr<Attributes> Vault::CreateUnnamed(NodeId directory, const NewNode& node) {
  NodeId file;
  CFS_RETURN_IF_ERROR(engine_->Write(kRecordDiskBytes, [&](Transaction& transaction) -> Status {
    CFS_ASSIGN_OR_RETURN(file, CreateUnnamedFile(transaction, directory, node));
    return Ok();
  }));
  return GetAttributes(file);
}

StatusOr<Attributes> Vault::Link(NodeId node, const Location& location) {
  CFS_RETURN_IF_ERROR(engine_->Admit(kRecordDiskBytes));
  CFS_RETURN_IF_ERROR(PrepareReference(*engine_, node));
  const auto link = [&](Transaction& transaction) { return LinkNode(transaction, node, location); };
  const auto file = engine_->files().Find(node);
  CFS_RETURN_IF_ERROR(file ? file->SaveVersionAfter(link) : engine_->ledger().Write(link));
  return GetAttributes(node);
}

Status Vault::Unlink(const Location& location, uint32_t delete_operation) {
  CFS_RETURN_IF_ERROR(engine_->Admit(0));
  return UnlinkFile(engine_->files(), location, delete_operation);
}

Status Vault::RemoveDirectory(const Location& location, uint32_t delete_operation) {
  return engine_->Write(0, [&](Transaction& transaction) {
    transaction.set_delete_operation(delete_operation);
    return RemoveName(transaction, location, true);
  });
}

Status Vault::Rename(const Location& from, const Location& to, RenameMode mode) {
  CFS_RETURN_IF_ERROR(PrepareRename(*engine_, from));
  if (mode == RenameMode::kExchange) CFS_RETURN_IF_ERROR(PrepareRename(*engine_, to));
  return engine_->Write(
      0, [&](Transaction& transaction) { return RenameName(transaction, from, to, mode); });
}

Status Vault::SetAttributes(NodeId node, const AttributeChanges& changes) {
  return engine_->SetAttributes(node, engine_->files().Find(node).get(), changes);
}

StatusOr<std::optional<std::string>> Vault::GetXattr(NodeId node, std::string_view name,
                                                     const Moment& at) {
  if (name == kLocalXattr) {
    CFS_ASSIGN_OR_RETURN(const Attributes attributes, GetAttributes(node, at));
    if (!S_ISREG(attributes.mode)) return std::nullopt;
    CFS_ASSIGN_OR_RETURN(const bool is_local, IsLocal(*this, node, at));
    return is_local ? "1" : "0";
  }
  return engine_->Read(at, [&](TreeView& tree) -> StatusOr<std::optional<std::string>> {
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, node));
    return XattrOf(tree, view, name);
  });
}

StatusOr<std::vector<std::string>> Vault::ListXattrs(NodeId node, const Moment& at) {
  return engine_->Read(at, [&](TreeView& tree) -> StatusOr<std::vector<std::string>> {
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, node));
    std::vector<std::string> names;
    for (const pb::XattrSource& source : view.node->xattrs()) names.push_back(source.name());
    return names;
  });
}

Status Vault::SetXattr(NodeId node, std::string_view name, std::string_view value, XattrMode mode) {
  if (name == kLocalXattr) return PosixError(EPERM);
  return engine_->Write(kRecordDiskBytes + (2 * value.size()), [&](Transaction& transaction) {
    return ChangeXattr(transaction, node, name, value, mode);
  });
}

Status Vault::RemoveXattr(NodeId node, std::string_view name) {
  return engine_->Write(0, [&](Transaction& transaction) {
    return ChangeXattr(transaction, node, name, std::nullopt, XattrMode::kSet);
  });
}

StatusOr<std::unique_ptr<FileHandle>> Vault::OpenFile(NodeId node, const OpenOptions& options) {
  if (options.write && options.reads_the_past()) return PosixError(EROFS);
  if (options.write) {
    CFS_RETURN_IF_ERROR(engine_->Admit(0));
    CFS_RETURN_IF_ERROR(ForkIfLosingHead(*engine_, node));
  }
  CFS_ASSIGN_OR_RETURN(auto file, engine_->files().Open(node, options));
  return std::make_unique<FileHandle>(*engine_, std::move(file), options);
}

Timestamp Vault::Now() { return engine_->clock().Now(); }
Status Vault::Sync() { return engine_->Sync(); }
Status Vault::Maintain() { return engine_->Maintain().status(); }
StatusOr<VaultStatus> Vault::GetStatus() {
  CFS_ASSIGN_OR_RETURN(VaultStatus status, engine_->GetStatus());
  // The index counts only the names that clash within one directory.
  if (engine_->ledger().Read([](Tree& tree) { return tree.may_have_merged_directories(); })) {
    if (const auto all = ListConflicts(*this); all.ok()) status.conflicts = all->size();
  }
  return status;
}
StatusOr<DiskSpace> Vault::GetSpace() { return engine_->space().Space(); }

void Vault::SetListener(std::shared_ptr<ChangeListener> listener) {
  engine_->files().SetListener(std::move(listener));
}

}  // namespace cipherfs
