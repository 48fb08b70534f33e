#include "vault/tree/nodes.h"

#include <algorithm>
#include <cerrno>

#include "vault/tree/fold.h"

namespace cipherfs {
namespace {

constexpr uint64_t kDirectorySize = 4096;

uint32_t OwnerNumber(uint64_t stored, uint32_t own) {
  return stored == 0 ? own : static_cast<uint32_t>(stored - 1);
}

Status AddDirectoryAttributes(TreeView& tree, const NodeView& view, Attributes& out) {
  out.size = kDirectorySize;
  out.links = view.is_shown() ? 2 : 0;
  RecordId mtime_set = IdOf(view.node->mtime_set());
  CFS_ASSIGN_OR_RETURN(const DirectorySet members, tree.MergedWith(view.id));
  for (const NodeId member : members) {
    CFS_ASSIGN_OR_RETURN(const auto node, tree.FindNode(member));
    if (!node) return DamagedRow();
    const pb::Children& children = node->children();
    out.links += static_cast<uint32_t>(children.directories());
    out.ctime = std::max(out.ctime, TimeOf(children.changed_wall()));
    if (IdOf(children.changed()) > mtime_set) {
      mtime_set = IdOf(children.changed());
      out.mtime = TimeOf(children.changed_wall());
    }
  }
  if (!tree.counts_subdirectories()) out.links = 1;  // Programs read that as "not counted".
  return Ok();
}

}  // namespace

bool NodeView::is_shown() const { return id == kRootNode || IsShown(*node); }

StatusOr<NodeView> ViewNode(TreeView& tree, NodeId id) {
  NodeView view{.id = id, .stored_as = id};
  CFS_ASSIGN_OR_RETURN(view.node, tree.FindNode(id));
  if (view.node && view.node->type() != 0) {
    if (S_ISREG(view.node->type())) view.head = MainHead(*view.node);
    return view;
  }
  CFS_ASSIGN_OR_RETURN(const auto file, tree.FindFileOfLoser(id));
  if (!file) return PosixError(ESTALE);
  view.stored_as = *file;
  CFS_ASSIGN_OR_RETURN(view.node, tree.FindNode(view.stored_as));
  if (!view.node) return DamagedRow();
  for (const pb::Head& head : view.node->heads()) {
    if (NodeOf(head.id()) == id) view.head = &head;
  }
  if (view.head == nullptr) return PosixError(ESTALE);
  return view;
}

StatusOr<NodeView> ViewDirectory(TreeView& tree, NodeId id) {
  CFS_ASSIGN_OR_RETURN(NodeView view, ViewNode(tree, id));
  if (!view.is_directory()) return PosixError(ENOTDIR);
  if (!view.is_shown()) return PosixError(ENOENT);
  return view;
}

StatusOr<Attributes> AttributesOf(TreeView& tree, NodeId id) {
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, id));
  const pb::Attr& stored = view.node->attributes();
  Attributes out{
      .node = id,
      .mode = view.node->type() | stored.permissions(),
      .links = static_cast<uint32_t>(std::max(view.node->entries_size(), view.is_shown() ? 1 : 0)),
      .uid = OwnerNumber(stored.owner(), tree.owner().uid),
      .gid = OwnerNumber(stored.group(), tree.owner().gid),
      .device = stored.device(),
      .size = stored.link_target().size(),
      .atime = TimeOf(stored.atime()),
      .mtime = TimeOf(stored.mtime()),
      .ctime = TimeOf(stored.ctime()),
  };
  if (view.is_directory()) CFS_RETURN_IF_ERROR(AddDirectoryAttributes(tree, view, out));
  if (view.head != nullptr) {
    out.version = IdOf<VersionId>(view.head->id());
    out.size = view.head->content().size();
    out.allocated_bytes = view.head->content().data_bytes();
    out.mtime = TimeOf(view.head->mtime());
  }
  return out;
}

StatusOr<pb::Content> GetCurrentContent(TreeView& tree, NodeId id) {
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, id));
  return view.head != nullptr ? view.head->content() : pb::Content();
}

StatusOr<NodeId> ParentOf(TreeView& tree, NodeId directory) {
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, directory));
  const pb::Entry* entry = LastEntry(*view.node);
  if (entry == nullptr) return directory;
  CFS_ASSIGN_OR_RETURN(const DirectorySet parents, tree.MergedWith(NodeOf(entry->directory())));
  return parents.front();
}

StatusOr<std::vector<Location>> NamesOf(TreeView& tree, NodeId id) {
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, id));
  std::vector<Location> names;
  for (const pb::Entry* entry : ShownEntries(*view.node)) {
    names.push_back(LocationOf(*entry));
  }
  return names;
}

StatusOr<std::optional<std::string>> XattrOf(const TreeView& tree, const NodeView& view,
                                             std::string_view name) {
  for (const pb::XattrSource& source : view.node->xattrs()) {
    if (source.name() != name) continue;
    CFS_ASSIGN_OR_RETURN(const auto record, tree.FindRecord(view.stored_as, IdOf(source.record())));
    if (!record) return DamagedRow();
    for (const pb::Xattr& xattr : record->attr().xattrs()) {
      if (xattr.name() == name) return xattr.value();
    }
  }
  return std::nullopt;
}

StatusOr<pb::Attr> AllAttributesOf(const TreeView& tree, const NodeView& view) {
  constexpr size_t kMaxBytes = 4 * kMiB;  // A record must fit in a segment.
  pb::Attr attr = view.node->attributes();
  size_t bytes = 0;
  for (const pb::XattrSource& source : view.node->xattrs()) {
    CFS_ASSIGN_OR_RETURN(auto value, XattrOf(tree, view, source.name()));
    bytes += value ? value->size() : 0;
    if (bytes > kMaxBytes) return PosixError(E2BIG, "over 4 MiB of extended attributes");
    pb::Xattr& xattr = *attr.add_xattrs();
    xattr.set_name(source.name());
    if (value) xattr.set_value(*std::move(value));
  }
  return attr;
}

}  // namespace cipherfs
