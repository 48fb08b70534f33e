#include "vault/files/unlink_file.h"

#include <sys/stat.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "vault/files/open_files.h"
#include "vault/files/sidecar_header.h"
#include "vault/ledger/ledger.h"
#include "vault/tree/edit_names.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"
#include "vault/tree/sidecar_name.h"
#include "vault/tree/transient_names.h"
#include "vault/tree/versions.h"

namespace cipherfs {
namespace {

bool HasSqliteSidecarHeader(OpenFiles& files, NodeId node) {
  const auto file = files.Open(node, {});
  if (!file.ok()) return false;
  const StatusOr<SidecarHeader> header = ReadSidecarHeader((*file)->content());
  files.Release(*file, false).IgnoreError();
  return header.ok() && *header != SidecarHeader::kUnknown;
}

// A sidecar file that is being unlinked, and its database, as the tree has them.
struct SidecarState {
  Attributes database;
  Attributes sidecar;
  int version_count = 0;                // Of the sidecar; counted up to 2.
  bool is_saved_with_database = false;  // In the transaction of the database's current version.
};

std::optional<NodeId> FindNode(OpenFiles& files, NodeId directory, std::string_view name) {
  // If the index cannot be read, the removal itself reports that.
  const std::optional<Resident> resident =
      files.ledger()
          .Read([&](Tree& tree) { return Resolve(tree, directory, name); })
          .value_or(std::nullopt);
  return resident ? std::optional(resident->id) : std::nullopt;
}

// Returns nullopt if transient_names lacks `suffix`.
StatusOr<std::optional<SidecarState>> ReadSidecarState(Tree& tree, NodeId database, NodeId node,
                                                       std::string_view suffix) {
  CFS_ASSIGN_OR_RETURN(const bool is_transient, IsTransientSidecar(tree, suffix));
  if (!is_transient) return std::nullopt;
  SidecarState state;
  CFS_ASSIGN_OR_RETURN(state.database, AttributesOf(tree, database));
  CFS_ASSIGN_OR_RETURN(state.sidecar, AttributesOf(tree, node));
  CFS_ASSIGN_OR_RETURN(
      const auto database_version,
      FindVersion(tree.index(), database, state.database.version.value_or(VersionId())));
  CFS_RETURN_IF_ERROR(
      ScanVersions(tree.index(), node, kLastVersionId, [&](VersionId, pb::VersionSummary& version) {
        state.is_saved_with_database =
            database_version && TimeOf(database_version->wall()) == TimeOf(version.wall());
        return ++state.version_count < 2;
      }));
  return state;
}

// SQLite closes a journal or WAL, and unlinks it while the database is still open. A name alone
// proves nothing: `rm` also removes the logs of a crashed process, which hold committed rows.
bool IsSpentSidecar(OpenFiles& files, const OpenFile& database, NodeId node,
                    std::string_view suffix) {
  std::optional<SidecarState> state =
      files.ledger()
          .Read([&](Tree& tree) { return ReadSidecarState(tree, database.node(), node, suffix); })
          .value_or(std::nullopt);
  if (!state) return false;
  if (suffix == kSharedMemorySuffix) return HasSqliteSidecarHeader(files, node);
  database.Amend(state->database);
  if (const std::shared_ptr<OpenFile> sidecar = files.Find(node)) {
    if (sidecar->has_writers()) return false;
    sidecar->Amend(state->sidecar);
  }
  // A version of the database that was saved during a transaction, or before the last checkpoint,
  // is incomplete without its log.
  bool is_needed = state->database.version > node.As<VersionId>();
  if (suffix == kWalSuffix) {
    const bool is_checkpointed =
        state->sidecar.size == 0 || state->database.mtime >= state->sidecar.mtime;
    // SQLite closes the WAL after the last checkpoint, which saves the two together.
    const bool is_saved_after_checkpoint =
        state->version_count == 1 && state->is_saved_with_database && !database.is_changed();
    is_needed = !is_checkpointed || (state->version_count > 0 && !is_saved_after_checkpoint);
  }
  return !is_needed && HasSqliteSidecarHeader(files, node);
}

// True if `node` is a closed rollback journal. Its database must be open for writing.
bool EndsTransaction(OpenFiles& files, NodeId node, std::string_view suffix) {
  if (suffix != kRollbackJournalSuffix) return false;
  const std::shared_ptr<OpenFile> journal = files.Find(node);
  return !(journal && journal->has_writers()) && HasSqliteSidecarHeader(files, node);
}

// Returns null unless the database of the sidecar `name` is open for writing.
std::shared_ptr<OpenFile> FindOpenDatabase(OpenFiles& files, NodeId directory,
                                           const SidecarName& name) {
  const std::optional<NodeId> node = FindNode(files, directory, name.database_name);
  const std::shared_ptr<OpenFile> database = node ? files.Find(*node) : nullptr;
  return database && database->has_writers() ? database : nullptr;
}

}  // namespace

Status UnlinkFile(OpenFiles& files, const Location& location, uint32_t delete_operation) {
  const std::optional<SidecarName> sidecar_name = ParseSidecarName(location.name);
  const bool has_writers = files.has_writers();
  const std::optional<NodeId> node = has_writers || sidecar_name
                                         ? FindNode(files, location.directory, location.name)
                                         : std::nullopt;
  std::optional<NodeId> spent_sidecar;
  if (node && has_writers) {
    // The kernel does not send a file's dirty pages before it unlinks it.
    if (const auto cache = files.listener()) cache->FlushWrites(*node);
    const std::shared_ptr<OpenFile> database =
        sidecar_name ? FindOpenDatabase(files, location.directory, *sidecar_name) : nullptr;
    if (database && IsSpentSidecar(files, *database, *node, sidecar_name->suffix)) {
      spent_sidecar = node;
    } else {
      if (database && EndsTransaction(files, *node, sidecar_name->suffix))
        delete_operation = kTransactionEndOperation;
      // Removing must work on a full disk, where saving fails.
      files.SaveVersionOf(*node).IgnoreError();
    }
  }
  const auto remove_name = [&](Transaction& transaction) -> Status {
    transaction.set_delete_operation(delete_operation);
    CFS_RETURN_IF_ERROR(RemoveName(transaction, location, false));
    if (!spent_sidecar) return Ok();
    CFS_ASSIGN_OR_RETURN(const NodeView view, ViewNode(transaction.tree(), *spent_sidecar));
    if (view.is_shown()) return Ok();
    CFS_RETURN_IF_ERROR(AddTransientRetirement(transaction, view));
    return transaction.Commit();
  };
  const auto unlink = [&] { return files.ledger().Write(remove_name); };
  return node && sidecar_name ? files.UnlinkSidecar(*node, unlink) : unlink();
}

}  // namespace cipherfs
