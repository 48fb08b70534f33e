#include "vault/files/sidecar_lookup.h"

#include <string>
#include <utility>
#include <vector>

#include "vault/tree/fold.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"
#include "vault/tree/sidecar_name.h"
#include "vault/tree/well_formed.h"

namespace cipherfs {

StatusOr<std::optional<DatabaseOfSidecar>> FindDatabaseOfSidecar(Tree& tree, NodeId sidecar) {
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, sidecar));
  const pb::Entry* entry = LastEntry(*view.node);
  if (entry == nullptr || !ParseSidecarName(entry->name())) return std::nullopt;
  CFS_ASSIGN_OR_RETURN(const std::optional<Location> visible, FindVisibleLocation(tree, sidecar));
  if (!visible) return std::nullopt;
  const std::optional<SidecarName> name = ParseSidecarName(visible->name);
  if (!name || !CheckName(name->database_name).ok()) return std::nullopt;
  Location location{visible->directory, std::string(name->database_name)};
  CFS_ASSIGN_OR_RETURN(const auto database, Resolve(tree, location.directory, location.name));
  if (!database || database->id == sidecar) return std::nullopt;
  return DatabaseOfSidecar{database->id, std::move(location), name->suffix};
}

Status AddSidecarNames(Tree& tree, TreeChanges& changes) {
  if (!tree.may_have_conflicts()) return Ok();
  std::vector<Location> sidecars;
  for (const Location& location : changes.names) {
    for (const std::string_view suffix : kSidecarSuffixes) {
      std::string name = location.name + std::string(suffix);
      CFS_ASSIGN_OR_RETURN(const auto residents, ResidentsOf(tree, location.directory, name));
      if (!residents.empty()) sidecars.push_back({location.directory, std::move(name)});
    }
  }
  changes.names.append_range(sidecars);
  return Ok();
}

}  // namespace cipherfs
