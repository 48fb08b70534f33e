#include "vault/tree/fold.h"

#include <algorithm>
#include <cerrno>

#include "storage/crypto/sha256.h"
#include "vault/tree/rows.h"

namespace cipherfs {
namespace {

template <class Items>
auto FindById(Items& items, const pb::Id& id) {
  return std::find_if(items.begin(), items.end(),
                      [&](const auto& item) { return IdOf(item.id()) == IdOf(id); });
}

void FoldPlace(const pb::Record& record, pb::Node& node) {
  const pb::Place& place = record.place();
  if (node.type() == 0) node.set_type(place.type());
  if (node.type() != place.type()) return;
  auto& entries = *node.mutable_entries();
  const auto found = FindById(entries, place.entry());
  pb::Entry& entry = found == entries.end() ? *entries.Add() : *found;
  *entry.mutable_id() = place.entry();
  *entry.mutable_placed() = record.id();
  *entry.mutable_directory() = place.directory();
  entry.set_name(place.name());
  node.clear_removed();
  if (entries.size() > 1) node.set_has_links(true);
}

void FoldUnlink(const pb::Record& record, pb::Node& node) {
  auto& entries = *node.mutable_entries();
  const auto found = FindById(entries, record.unlink().entry());
  if (found == entries.end()) return;
  *found->mutable_unlinked() = record.id();
  *found->mutable_unlinked_wall() = record.wall();
  node.mutable_removed()->Swap(&*found);
  entries.erase(found);
}

void FoldVersion(const pb::Record& record, pb::Node& node) {
  const pb::Version& version = record.version();
  if (version.adopted() && MainHead(node) != nullptr) return;
  auto& heads = *node.mutable_heads();
  for (const pb::Id& parent : version.parents()) {
    const auto found = FindById(heads, parent);
    if (found == heads.end()) continue;
    // The newest stays, or a rename that outlasts a removal could bring back a conflict's loser.
    if (!version.has_content() && IdOf(parent) > IdOf(node.buried().id())) {
      node.mutable_buried()->Swap(&*found);
    }
    heads.erase(found);
  }
  if (!version.has_content()) return;
  node.clear_buried();
  pb::Head& head = *heads.Add();
  Set(head.mutable_id(), VersionIdOf(record));
  *head.mutable_content() = version.content();
  *head.mutable_mtime() = version.mtime();
  head.set_wall_seconds(record.wall().seconds());
}

void FoldAttr(const pb::Record& record, pb::Node& node) {
  const pb::Attr& attr = record.attr();
  pb::Attr& attributes = *node.mutable_attributes();
  // Merging would keep the old seconds or nanoseconds where the new ones are zero.
  if (attr.has_atime()) attributes.clear_atime();
  if (attr.has_mtime()) attributes.clear_mtime();
  attributes.MergeFrom(attr);
  attributes.clear_xattrs();
  if (attr.has_mtime()) {
    *node.mutable_mtime_set() = record.id();
    if (!node.heads().empty()) {
      *node.mutable_heads()->rbegin()->mutable_mtime() = attr.mtime();
    } else if (node.has_buried()) {
      *node.mutable_buried()->mutable_mtime() = attr.mtime();
    }
  }
  auto& sources = *node.mutable_xattrs();
  for (const pb::Xattr& xattr : attr.xattrs()) {
    const auto found = std::find_if(sources.begin(), sources.end(), [&](const auto& source) {
      return source.name() == xattr.name();
    });
    if (found != sources.end()) sources.erase(found);
    if (!xattr.has_value()) continue;
    pb::XattrSource& source = *sources.Add();
    source.set_name(xattr.name());
    *source.mutable_record() = record.id();
  }
}

const pb::Time& ChangeTimeOf(const pb::Record& record) {
  if (record.version().has_ctime()) return record.version().ctime();
  return record.attr().has_ctime() ? record.attr().ctime() : record.wall();
}

}  // namespace

void Fold(const pb::Record& record, pb::Node& node) {
  if (record.has_place()) FoldPlace(record, node);
  if (record.has_unlink()) FoldUnlink(record, node);
  if (record.has_version()) FoldVersion(record, node);
  if (record.has_attr()) FoldAttr(record, node);
  *node.mutable_attributes()->mutable_ctime() = ChangeTimeOf(record);
}

pb::Node BlankNode(NodeId id) {
  pb::Node node;
  if (id == kRootNode) {
    node.set_type(S_IFDIR);
    node.mutable_attributes()->set_permissions(S_IRWXU);
  }
  return node;
}

const pb::Entry* LastEntry(const pb::Node& node) {
  if (!node.entries().empty()) return &node.entries(0);
  return node.has_removed() ? &node.removed() : nullptr;
}

bool IsShown(const pb::Node& node) {
  if (!node.entries().empty()) return true;
  return node.has_removed() &&
         (S_ISDIR(node.type()) ? node.children().shown() > 0 : !node.heads().empty());
}

bool ShowsVersion(const pb::Node& node, VersionId version) {
  const auto is_it = [&](const pb::Head& head) { return IdOf<VersionId>(head.id()) == version; };
  if (!node.heads().empty()) return std::ranges::any_of(node.heads(), is_it);
  return node.has_buried() && IsShown(node) && is_it(node.buried());
}

const pb::Head* MainHead(const pb::Node& node) {
  if (!node.heads().empty()) return &*node.heads().rbegin();
  return node.has_buried() ? &node.buried() : nullptr;
}

std::vector<const pb::Entry*> ShownEntries(const pb::Node& node) {
  if (!node.entries().empty()) {
    return {node.entries().pointer_begin(), node.entries().pointer_end()};
  }
  if (IsShown(node)) return {&node.removed()};
  return {};
}

std::vector<Placement> PlacementsOf(NodeId id, const pb::Node& node) {
  std::vector<Placement> placements;
  const int losers = S_ISREG(node.type()) ? node.heads_size() - 1 : 0;
  for (const pb::Entry* entry : ShownEntries(node)) {
    const Location location = LocationOf(*entry);
    for (int i = 0; i < losers; ++i) placements.push_back({location, NodeOf(node.heads(i).id())});
    placements.push_back({location, id});
  }
  std::ranges::sort(placements);
  placements.erase(std::unique(placements.begin(), placements.end()), placements.end());
  return placements;
}

}  // namespace cipherfs
