#include "vault/merge/former_files.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include "vault/tree/nodes.h"
#include "vault/tree/tenancies.h"
#include "vault/tree/versions.h"

namespace cipherfs {

StatusOr<std::vector<NodeId>> ListFormerFiles(Tree& tree, const Location& location, size_t limit) {
  CFS_ASSIGN_OR_RETURN(const DirectorySet directories, tree.MergedWith(location.directory));
  std::vector<Tenancy> tenancies;
  for (const NodeId directory : directories) {
    size_t count = 0;
    CFS_RETURN_IF_ERROR(ScanTenancies(tree.index(), directory, location.name, kLastRecordId,
                                      [&](const Tenancy& tenancy) {
                                        if (!tenancy.is_directory) tenancies.push_back(tenancy);
                                        return ++count < limit;
                                      }));
  }
  std::ranges::sort(tenancies, std::greater(), &Tenancy::placed);
  if (tenancies.size() > limit) tenancies.resize(limit);
  return tenancies | std::views::transform(&Tenancy::node) | std::ranges::to<std::vector>();
}

StatusOr<bool> IsWrittenBy(Tree& tree, RecordId id, std::string_view device) {
  CFS_ASSIGN_OR_RETURN(const auto author, tree.DeviceNameOf(id.log));
  return author == device;
}

StatusOr<bool> IsUnlinkedBy(Tree& tree, NodeId file, std::string_view device) {
  bool is_unlinked = false;
  CFS_RETURN_IF_ERROR(tree.ScanRecords(file, {}, [&](const pb::Record& record) -> StatusOr<bool> {
    if (!record.has_unlink()) return true;
    CFS_ASSIGN_OR_RETURN(is_unlinked, IsWrittenBy(tree, IdOf(record.id()), device));
    return !is_unlinked;
  }));
  return is_unlinked;
}

StatusOr<std::optional<pb::Content>> FindLastContent(Tree& tree, NodeId file) {
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, file));
  if (view.head == nullptr) return std::nullopt;
  CFS_ASSIGN_OR_RETURN(const bool is_kept,
                       IsKept(tree, view.stored_as, IdOf<VersionId>(view.head->id())));
  if (!is_kept) return std::nullopt;
  return view.head->content();
}

}  // namespace cipherfs
