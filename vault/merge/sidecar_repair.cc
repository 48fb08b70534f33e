#include "vault/merge/sidecar_repair.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "vault/files/open_files.h"
#include "vault/files/sidecar_header.h"
#include "vault/ledger/ledger.h"
#include "vault/ledger/stored_content.h"
#include "vault/merge/conflict_sides.h"
#include "vault/merge/former_files.h"
#include "vault/tree/conflict_name.h"
#include "vault/tree/edit_names.h"
#include "vault/tree/edit_nodes.h"
#include "vault/tree/fold.h"
#include "vault/tree/nodes.h"
#include "vault/tree/settle.h"
#include "vault/tree/versions.h"

namespace cipherfs {
namespace {

// The record that last put a sidecar beside a database: its Version, or the Place of its rename.
struct SidecarBinding {
  RecordId record;
  VersionId database_version;
  std::string author = {};
};

struct SidecarRepair {
  ConflictFile sidecar;
  SidecarBinding binding;
  NodeId database = {};                     // The file that has binding.database_version.
  std::optional<Location> renamed_to = {};  // Empty if that version was superseded.
};

// Empty if the sidecar has none, or was saved with one of `databases`.
StatusOr<std::optional<SidecarBinding>> FindBrokenBinding(
    Tree& tree, const ConflictFile& sidecar, const std::vector<ConflictSide>& databases) {
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, sidecar.resident.id));
  if (view.head == nullptr) return std::nullopt;
  std::vector<RecordId> record_ids = {sidecar.change, IdOf(LastEntry(*view.node)->placed())};
  std::ranges::sort(record_ids);
  std::optional<SidecarBinding> binding;
  for (const RecordId id : record_ids) {
    CFS_ASSIGN_OR_RETURN(const auto record, tree.FindRecord(view.stored_as, id));
    if (!record) continue;
    const RecordId version = IdOf(record->has_place() ? record->place().database_version()
                                                      : record->version().database_version());
    const auto has_version = [&](const ConflictSide& side) { return side.file.change == version; };
    if (std::ranges::any_of(databases, has_version)) return std::nullopt;
    if (version != RecordId()) binding = SidecarBinding{id, version.As<VersionId>()};
  }
  if (!binding) return binding;
  CFS_ASSIGN_OR_RETURN(const auto author, tree.DeviceNameOf(binding->record.log));
  binding->author = author.value_or("unknown");
  return binding;
}

// Whether the author of `binding` wrote or renamed `file` afterwards. The names are then as a user
// left them, such as after copying a WAL and then its database.
StatusOr<bool> IsChangedAfterBinding(Tree& tree, NodeId file, const SidecarBinding& binding) {
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, file));
  bool is_changed = false;
  CFS_RETURN_IF_ERROR(tree.ScanRecords(
      view.stored_as, binding.record, [&](const pb::Record& record) -> StatusOr<bool> {
        if (!record.has_place() && !record.version().has_content()) return true;
        CFS_ASSIGN_OR_RETURN(is_changed, IsWrittenBy(tree, IdOf(record.id()), binding.author));
        return !is_changed;
      }));
  return is_changed;
}

StatusOr<std::optional<NodeId>> FindFileWithVersion(Tree& tree, const Location& location,
                                                    VersionId version) {
  constexpr size_t kMaxSearchedFiles = 256;
  CFS_ASSIGN_OR_RETURN(const auto files, ListFormerFiles(tree, location, kMaxSearchedFiles));
  for (const NodeId file : files) {
    CFS_ASSIGN_OR_RETURN(const auto summary, FindVersion(tree.index(), file, version));
    if (summary) return file;
  }
  return std::nullopt;
}

StatusOr<std::optional<SidecarRepair>> PlanSidecarRepair(Tree& tree, const Location& location,
                                                         const Resident& resident) {
  CFS_ASSIGN_OR_RETURN(ConflictFile sidecar, ReadConflictFile(tree, resident));
  CFS_ASSIGN_OR_RETURN(const auto databases, ListConflictSides(tree, location));
  CFS_ASSIGN_OR_RETURN(const auto binding, FindBrokenBinding(tree, sidecar, databases));
  if (!binding) return std::nullopt;
  CFS_ASSIGN_OR_RETURN(const auto database,
                       FindFileWithVersion(tree, location, binding->database_version));
  if (!database) return std::nullopt;
  SidecarRepair repair{std::move(sidecar), *binding, *database};

  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(tree, *database));
  if (view.is_shown() && ShowsVersion(*view.node, binding->database_version)) {
    const pb::Entry& entry = *LastEntry(*view.node);
    CFS_ASSIGN_OR_RETURN(const bool is_own_rename,
                         IsWrittenBy(tree, IdOf(entry.placed()), binding->author));
    if (is_own_rename) return std::nullopt;
    repair.renamed_to = LocationOf(entry);
    repair.renamed_to->name += resident.stored_at.name.substr(location.name.size());
    if (repair.renamed_to->name.size() <= kMaxNameBytes) return repair;
    repair.renamed_to.reset();
  } else if (databases.empty()) {
    return std::nullopt;  // It was deleted, and the sidecar's deletion may follow.
  }
  std::vector<NodeId> files = {*database};
  for (const ConflictSide& side : databases) files.push_back(side.file.resident.id);
  for (const NodeId file : files) {
    CFS_ASSIGN_OR_RETURN(const bool is_changed, IsChangedAfterBinding(tree, file, *binding));
    if (is_changed) return std::nullopt;
  }
  return repair;
}

StatusOr<std::vector<SidecarRepair>> PlanSidecarRepairs(Tree& tree, const Location& database) {
  std::vector<SidecarRepair> repairs;
  for (const std::string_view suffix : kSidecarSuffixes) {
    CFS_ASSIGN_OR_RETURN(const auto residents, ResidentsOf(tree, database.directory,
                                                           database.name + std::string(suffix)));
    for (const Resident& resident : residents) {
      if (resident.is_directory) continue;
      CFS_ASSIGN_OR_RETURN(auto repair, PlanSidecarRepair(tree, database, resident));
      if (repair) repairs.push_back(*std::move(repair));
    }
  }
  return repairs;
}

// Creates a file at `location` with the owner and permissions of `source`.
StatusOr<VersionId> CreateFileCopy(Transaction& transaction, NodeId source,
                                   const Location& location, const pb::Content& content) {
  CFS_ASSIGN_OR_RETURN(const Attributes attributes, AttributesOf(transaction.tree(), source));
  const NewNode node{
      .mode = attributes.mode, .umask = 0, .uid = attributes.uid, .gid = attributes.gid};
  CFS_ASSIGN_OR_RETURN(const NodeId copy, CreateNode(transaction, location, node));
  return SaveVersion(transaction, copy,
                     {.parent = {}, .content = content, .mtime = {}, .ctime = {}});
}

// The sidecar is copied, not renamed, so that a concurrent write to it stays with the database that
// has the name. Devices that do this concurrently make equal files, which then merge.
Status MoveToConflictCopy(Transaction& transaction, const Location& database,
                          const SidecarRepair& repair) {
  Tree& tree = transaction.tree();
  const SidecarBinding& binding = repair.binding;
  const std::string suffix = repair.sidecar.resident.stored_at.name.substr(database.name.size());
  Location copy{database.directory, {}};
  for (RecordId tag = binding.record;; ++tag.time) {
    copy.name = ConflictName(database.name, binding.author, repair.sidecar.wall_seconds, tag);
    CFS_ASSIGN_OR_RETURN(const auto file, Resolve(tree, copy.directory, copy.name));
    CFS_ASSIGN_OR_RETURN(const auto log, Resolve(tree, copy.directory, copy.name + suffix));
    if (!file && !log) break;
  }
  // The content of a retired version may have been collected.
  CFS_ASSIGN_OR_RETURN(const bool is_kept, IsKept(tree, repair.database, binding.database_version));
  if (is_kept) {
    CFS_ASSIGN_OR_RETURN(const pb::Content content,
                         ContentOf(tree, repair.database, binding.database_version));
    CFS_RETURN_IF_ERROR(CreateFileCopy(transaction, repair.database, copy, content).status());
  }
  copy.name += suffix;
  CFS_RETURN_IF_ERROR(
      CreateFileCopy(transaction, repair.sidecar.resident.id, copy, repair.sidecar.content)
          .status());
  CFS_RETURN_IF_ERROR(AddSideRemoval(transaction, repair.sidecar.resident));
  return transaction.Commit();
}

Status ApplySidecarRepair(Transaction& transaction, const Location& database, RecordId version) {
  // Planned again, as the tree may have changed since the header of `version` was read.
  CFS_ASSIGN_OR_RETURN(const auto repairs, PlanSidecarRepairs(transaction.tree(), database));
  const auto repair = std::ranges::find(
      repairs, version, [](const SidecarRepair& planned) { return planned.sidecar.change; });
  if (repair == repairs.end()) return Ok();
  if (!repair->renamed_to) return MoveToConflictCopy(transaction, database, *repair);
  const Resident& resident = repair->sidecar.resident;
  CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(transaction.tree(), resident.id));
  for (const pb::Entry* entry : ShownEntries(*view.node)) {
    if (LocationOf(*entry) != resident.stored_at) continue;
    *AddPlace(transaction, view.stored_as, S_IFREG, IdOf(entry->id()), *repair->renamed_to)
         .mutable_left() = entry->directory();
  }
  return transaction.Commit();
}

}  // namespace

StatusOr<bool> RepairSidecars(OpenFiles& files, ContentStore& contents, const Location& database) {
  CFS_ASSIGN_OR_RETURN(const auto repairs, files.ledger().Read([&](Tree& tree) {
    return PlanSidecarRepairs(tree, database);
  }));
  bool has_made_records = false;
  for (const SidecarRepair& repair : repairs) {
    CFS_ASSIGN_OR_RETURN(const auto content,
                         FileContent::Open(contents, FromProto(repair.sidecar.content)));
    CFS_ASSIGN_OR_RETURN(const SidecarHeader header, ReadSidecarHeader(*content, IfAbsent::kFetch));
    // SQLite rebuilds a WAL index, so that does no harm beside another database.
    if (header != SidecarHeader::kLog && (header != SidecarHeader::kWalIndex || !repair.renamed_to))
      continue;
    CFS_RETURN_IF_ERROR(files.Replace([&](Transaction& transaction) -> Status {
      CFS_RETURN_IF_ERROR(ApplySidecarRepair(transaction, database, repair.sidecar.change));
      has_made_records |= transaction.has_committed();
      return Ok();
    }));
  }
  return has_made_records;
}

}  // namespace cipherfs
