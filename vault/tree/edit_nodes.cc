#include "vault/tree/edit_nodes.h"

#include <algorithm>
#include <cerrno>

#include "vault/tree/acl.h"
#include "vault/tree/fold.h"
#include "vault/tree/names.h"
#include "vault/tree/settle.h"
#include "vault/tree/sidecar_name.h"

namespace cipherfs {
namespace {

uint64_t StoredOwner(uint32_t number, uint32_t own) {
  return number == own ? 0 : uint64_t{number} + 1;
}

void AddXattr(pb::Attr& attr, std::string_view name, std::optional<std::string_view> value) {
  pb::Xattr& xattr = *attr.add_xattrs();
  xattr.set_name(std::string(name));
  if (value) xattr.set_value(std::string(*value));
}

StatusOr<std::optional<Acl>> AclOf(const Tree& tree, const NodeView& view, std::string_view name) {
  CFS_ASSIGN_OR_RETURN(const auto bytes, XattrOf(tree, view, name));
  return bytes ? Acl::Parse(*bytes) : std::nullopt;
}

Status CheckXattr(const pb::Node& node, std::string_view name,
                  std::optional<std::string_view> value, XattrMode mode) {
  if (name.empty() || name.size() > kMaxNameBytes) return PosixError(ERANGE);
  if (name.contains('\0')) return PosixError(EINVAL);
  if (value && value->size() > kMaxXattrValueBytes) return PosixError(E2BIG);
  size_t list_bytes = name.size() + 1;
  for (const pb::XattrSource& source : node.xattrs()) {
    if (source.name() == name) return mode == XattrMode::kCreate ? PosixError(EEXIST) : Ok();
    list_bytes += source.name().size() + 1;
  }
  if (!value || mode == XattrMode::kReplace) return PosixError(ENODATA);
  return list_bytes > kMaxXattrListBytes ? PosixError(ENOSPC) : Ok();
}

}  // namespace

Status AddFirstAttributes(Transaction& transaction, NodeId id, NodeId directory,
                          const NewNode& node) {
  Tree& tree = transaction.tree();
  CFS_ASSIGN_OR_RETURN(const NodeView parent, ViewNode(tree, directory));
  CFS_ASSIGN_OR_RETURN(std::optional<Acl> acl, AclOf(tree, parent, kDefaultAcl));
  pb::Attr& attr = *transaction.Add(id).mutable_attr();
  const Owner own = tree.owner();
  attr.set_owner(StoredOwner(node.uid.value_or(own.uid), own.uid));
  attr.set_group(StoredOwner(node.gid.value_or(own.gid), own.gid));
  Set(attr.mutable_atime(), transaction.now());
  Set(attr.mutable_mtime(), transaction.now());
  if (node.device != 0) attr.set_device(node.device);

  uint32_t permissions = node.mode & ALLPERMS;
  if (S_ISLNK(node.mode)) {
    attr.set_link_target(node.link_target);
    permissions = ACCESSPERMS;
  } else if (acl) {
    if (S_ISDIR(node.mode)) AddXattr(attr, kDefaultAcl, acl->bytes());
    permissions &= acl->permissions() | ~uint32_t{ACCESSPERMS};
    acl->SetPermissions(permissions);
    if (acl->is_extended()) AddXattr(attr, kAccessAcl, acl->bytes());
  } else {
    permissions &= ~node.umask;
  }
  if ((parent.node->attributes().permissions() & S_ISGID) != 0) {
    attr.set_group(parent.node->attributes().group());
    if (S_ISDIR(node.mode)) permissions |= S_ISGID;
  }
  attr.set_permissions(permissions);
  return Ok();
}

Status ChangeAttributes(Transaction& transaction, NodeId id, const AttributeChanges& changes) {
  Tree& tree = transaction.tree();
  CFS_ASSIGN_OR_RETURN(const Attributes old, AttributesOf(tree, id));
  const auto differs = [](const auto& wanted, const auto& had) { return wanted && *wanted != had; };
  const Timestamp ctime = changes.ctime.value_or(transaction.now());
  // The kernel reports a file's times after every rename and unlink. Most say nothing new.
  if (!changes.permissions && !changes.uid && !changes.gid && !differs(changes.atime, old.atime) &&
      !differs(changes.mtime, old.mtime) && (ctime == old.ctime || old.links == 0)) {
    return Ok();
  }

  CFS_ASSIGN_OR_RETURN(const NodeView view, SettleNode(transaction, id));
  CFS_ASSIGN_OR_RETURN(std::optional<Acl> acl, AclOf(tree, view, kAccessAcl));
  pb::Attr& attr = *transaction.Add(id).mutable_attr();
  if (changes.permissions) {
    attr.set_permissions(*changes.permissions & ALLPERMS);
    if (acl) {
      acl->SetPermissions(*changes.permissions);
      AddXattr(attr, kAccessAcl, acl->bytes());
    }
  }
  if (changes.uid) attr.set_owner(StoredOwner(*changes.uid, tree.owner().uid));
  if (changes.gid) attr.set_group(StoredOwner(*changes.gid, tree.owner().gid));
  if (changes.atime) Set(attr.mutable_atime(), *changes.atime);
  if (changes.mtime) Set(attr.mutable_mtime(), *changes.mtime);
  if (changes.ctime) Set(attr.mutable_ctime(), ctime);
  return transaction.Commit();
}

Status ChangeXattr(Transaction& transaction, NodeId id, std::string_view name,
                   std::optional<std::string_view> value, XattrMode mode) {
  CFS_ASSIGN_OR_RETURN(const NodeView view, SettleNode(transaction, id));
  const bool is_acl = name == kAccessAcl || name == kDefaultAcl;
  const Status allowed = CheckXattr(*view.node, name, value, mode);
  if (is_acl && !value && PosixErrorOf(allowed) == ENODATA) return Ok();
  CFS_RETURN_IF_ERROR(allowed);
  const std::optional<Acl> acl = is_acl && value ? Acl::Parse(*value) : std::nullopt;
  if (is_acl && value && !acl) return PosixError(EINVAL);
  if (acl && name == kDefaultAcl && !view.is_directory()) return PosixError(EACCES);

  pb::Attr& attr = *transaction.Add(id).mutable_attr();
  if (acl && name == kAccessAcl) {
    const uint32_t special = view.node->attributes().permissions() & ~uint32_t{ACCESSPERMS};
    attr.set_permissions(special | acl->permissions());
    if (!acl->is_extended()) value.reset();
  }
  AddXattr(attr, name, value);
  return transaction.Commit();
}

StatusOr<VersionId> SaveVersion(Transaction& transaction, NodeId file, const NewVersion& version) {
  CFS_ASSIGN_OR_RETURN(const NodeView view, version.database_version
                                                ? ViewNode(transaction.tree(), file)
                                                : SettleNode(transaction, file));
  if (!S_ISREG(view.node->type())) return PosixError(view.is_directory() ? EISDIR : EINVAL);
  CFS_ASSIGN_OR_RETURN(const Attributes old, AttributesOf(transaction.tree(), file));
  const pb::Entry& entry =
      view.node->entries().empty() ? view.node->removed() : view.node->entries(0);

  std::optional<VersionId> database_version = version.database_version;
  if (!database_version && ParseSidecarName(entry.name())) {
    CFS_ASSIGN_OR_RETURN(database_version,
                         FindDatabaseVersion(transaction.tree(), LocationOf(entry)));
  }
  const auto id = transaction.next_id().As<VersionId>();
  pb::Version& record = *transaction.Add(file).mutable_version();
  if (version.parent) Set(record.add_parents(), *version.parent);
  if (database_version) Set(record.mutable_database_version(), *database_version);
  *record.mutable_content() = version.content;
  Set(record.mutable_mtime(), version.mtime.value_or(old.mtime));
  Set(record.mutable_ctime(), std::max(version.ctime.value_or(old.ctime), old.ctime));
  *record.mutable_directory() = entry.directory();
  record.set_name(entry.name());
  record.set_is_autosave(version.is_autosave);
  CFS_RETURN_IF_ERROR(transaction.Commit());
  return id;
}

}  // namespace cipherfs
