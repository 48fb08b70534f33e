#include "vault/history/sqlite_files.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "vault/history/past_name.h"
#include "vault/ledger/stored_content.h"
#include "vault/tree/edit_names.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"
#include "vault/tree/sidecar_name.h"

namespace cipherfs {

bool IsSqliteHeader(std::string_view header) {
  using std::string_view_literals::operator""sv;
  constexpr std::array kMagics = {"SQLite format 3\0"sv, "\x37\x7f\x06\x82"sv, "\x37\x7f\x06\x83"sv,
                                  "\xd9\xd5\x05\xf9"sv};
  return std::ranges::any_of(kMagics,
                             [&](std::string_view magic) { return header.starts_with(magic); });
}

StatusOr<bool> HasSqliteHeader(ContentStore& store, const pb::Content& content) {
  CFS_ASSIGN_OR_RETURN(const auto file, FileContent::Open(store, FromProto(content)));
  std::string header(kSqliteHeaderBytes, '\0');
  CFS_ASSIGN_OR_RETURN(const size_t size, file->Read(0, header));
  header.resize(size);
  return IsSqliteHeader(header);
}

StatusOr<std::vector<SidecarFile>> ListSidecarFiles(TreeView& tree, const Location& database) {
  std::vector<SidecarFile> sidecars;
  for (const std::string_view suffix : kSidecarSuffixes) {
    Location location{database.directory, database.name + std::string(suffix)};
    if (location.name.size() > kMaxNameBytes) continue;
    CFS_ASSIGN_OR_RETURN(const auto resident, Resolve(tree, location.directory, location.name));
    if (!resident) continue;
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, resident->id));
    if (S_ISREG(view.node->type())) sidecars.push_back({suffix, std::move(location), view.id});
  }
  return sidecars;
}

Status RemoveOutdatedSidecars(Transaction& transaction, const Location& database,
                              RecordId first_kept_id) {
  Tree& tree = transaction.tree();
  CFS_ASSIGN_OR_RETURN(const auto sidecars, ListSidecarFiles(tree, database));
  if (sidecars.empty()) return Ok();
  CFS_ASSIGN_OR_RETURN(const DirectorySet directories, tree.MergedWith(database.directory));
  CFS_ASSIGN_OR_RETURN(const auto tenancies,
                       TenanciesOf(tree, {directories, database.name}, kLastRecordId, 1));
  CFS_ASSIGN_OR_RETURN(const auto resident, Resolve(tree, database.directory, database.name));
  if (tenancies.empty() && !resident) return Ok();
  for (const SidecarFile& sidecar : sidecars) {
    // Resolved again, because removing one conflict copy can give the others new nodes.
    CFS_ASSIGN_OR_RETURN(const auto file, Resolve(tree, database.directory, sidecar.location.name));
    if (!file) continue;
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, file->id));
    const RecordId last_id = view.head != nullptr ? IdOf(view.head->id()) : view.id.As<RecordId>();
    if (last_id < first_kept_id)
      CFS_RETURN_IF_ERROR(RemoveNameAndKeep(transaction, sidecar.location, false));
  }
  return Ok();
}

}  // namespace cipherfs
