#include "vault/history/likeness.h"

#include <map>
#include <string>
#include <tuple>

#include "vault/tree/edit_names.h"
#include "vault/tree/edit_nodes.h"
#include "vault/tree/names.h"
#include "vault/tree/settle.h"

namespace cipherfs {
namespace {

using Outcome = Imitation::Outcome;

std::map<std::string, std::string> XattrsOf(const pb::Attr& attributes) {
  std::map<std::string, std::string> all;
  for (const pb::Xattr& xattr : attributes.xattrs()) all[xattr.name()] = xattr.value();
  return all;
}

bool CanBecome(const NodeView& view, const Likeness& likeness) {
  const pb::Attr& attributes = view.node->attributes();
  // A new version would show under the file's other names too.
  const bool is_restored_copy = likeness.may_have_links && view.head != nullptr &&
                                TimeOf(view.head->mtime()) == likeness.mtime &&
                                IsSameContent(view.head->content(), likeness.content);
  const bool is_shared =
      view.node->entries_size() > 1 && view.id != likeness.node && !is_restored_copy;
  return view.node->type() == likeness.type && !is_shared &&
         attributes.link_target() == likeness.attributes.link_target() &&
         attributes.device() == likeness.attributes.device();
}

StatusOr<bool> ImitateContent(Transaction& transaction, const Likeness& likeness, NodeId node) {
  if (S_ISDIR(likeness.type)) return false;
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(transaction.tree(), node));
  CFS_ASSIGN_OR_RETURN(const Attributes old, AttributesOf(transaction.tree(), node));
  const bool same_content = view.head == nullptr
                                ? !likeness.version
                                : IsSameContent(view.head->content(), likeness.content);
  if (same_content && old.mtime == likeness.mtime) return false;
  if (same_content) {
    CFS_RETURN_IF_ERROR(ChangeAttributes(transaction, node, {.mtime = likeness.mtime}));
  } else {
    CFS_RETURN_IF_ERROR(SaveVersion(transaction, node,
                                    {.parent = old.version,
                                     .content = likeness.content,
                                     .mtime = likeness.mtime,
                                     .ctime = transaction.now()})
                            .status());
  }
  return true;
}

}  // namespace

StatusOr<Likeness> Likeness::Of(TreeView& tree, NodeId node) {
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, node));
  CFS_ASSIGN_OR_RETURN(const Attributes shown, AttributesOf(tree, node));
  Likeness likeness{.node = view.stored_as,
                    .type = view.node->type(),
                    .version = shown.version,
                    .mtime = shown.mtime};
  likeness.may_have_links = view.node->has_links();
  CFS_ASSIGN_OR_RETURN(likeness.attributes, AllAttributesOf(tree, view));
  if (view.head != nullptr) likeness.content = view.head->content();
  return likeness;
}

StatusOr<bool> ImitateAttributes(Transaction& transaction, const Likeness& likeness, NodeId node) {
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(transaction.tree(), node));
  CFS_ASSIGN_OR_RETURN(const pb::Attr old, AllAttributesOf(transaction.tree(), view));
  const pb::Attr& wanted = likeness.attributes;
  const auto access = [](const pb::Attr& of) {
    return std::tuple(of.permissions(), of.owner(), of.group());
  };
  const auto xattrs = XattrsOf(wanted);
  if (access(old) == access(wanted) && XattrsOf(old) == xattrs) return false;

  CFS_RETURN_IF_ERROR(SettleNode(transaction, node).status());
  pb::Attr& attr = *transaction.Add(node).mutable_attr();
  attr.set_permissions(wanted.permissions());
  attr.set_owner(wanted.owner());
  attr.set_group(wanted.group());
  *attr.mutable_xattrs() = wanted.xattrs();
  for (const pb::Xattr& xattr : old.xattrs()) {
    if (!xattrs.contains(xattr.name())) attr.add_xattrs()->set_name(xattr.name());
  }
  CFS_RETURN_IF_ERROR(transaction.Commit());
  return true;
}

StatusOr<Imitation> Imitate(Transaction& transaction, const Likeness& likeness,
                            const Location& location, std::optional<NodeId> twin) {
  Tree& tree = transaction.tree();
  CFS_ASSIGN_OR_RETURN(auto resident, Resolve(tree, location.directory, location.name));
  if (resident) {
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, resident->id));
    if (twin ? resident->id != *twin : !CanBecome(view, likeness)) {
      if (resident->is_directory) return Imitation{Outcome::kBlocked};
      CFS_RETURN_IF_ERROR(RemoveNameAndKeep(transaction, location, false));
      resident.reset();
    }
  }
  if (!resident && twin) {
    CFS_RETURN_IF_ERROR(LinkNode(transaction, *twin, location));
    return Imitation{.node = *twin};
  }

  Imitation result;
  if (resident) {
    result.node = resident->id;
  } else {
    CFS_ASSIGN_OR_RETURN(result.node,
                         CreateNode(transaction, location,
                                    {.mode = likeness.type | likeness.attributes.permissions(),
                                     .umask = 0,
                                     .device = likeness.attributes.device(),
                                     .link_target = likeness.attributes.link_target()}));
  }
  CFS_ASSIGN_OR_RETURN(const bool new_content, ImitateContent(transaction, likeness, result.node));
  bool new_attributes = false;
  if (!resident || !likeness.keeps_attributes) {
    CFS_ASSIGN_OR_RETURN(new_attributes, ImitateAttributes(transaction, likeness, result.node));
  }
  if (resident && !new_content && !new_attributes) result.outcome = Outcome::kUnchanged;
  return result;
}

}  // namespace cipherfs
