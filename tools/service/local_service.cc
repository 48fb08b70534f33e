#include "tools/service/local_service.h"

#include <sys/stat.h>

#include "tools/service/event_stream.h"
#include "tools/service/handlers.h"
#include "vault/check/check.h"
#include "vault/config.h"
#include "vault/engine.h"
#include "vault/history/deleted.h"
#include "vault/partial/partial.h"
#include "vault/paths/conflicts.h"
#include "vault/paths/key.h"
#include "vault/paths/listing.h"
#include "vault/paths/transfer.h"
#include "vault/vault.h"

namespace cipherfs {
namespace {

StatusOr<rpc::Response> Put(Vault& vault, const rpc::Put& put, const ByteSource& input) {
  CFS_RETURN_IF_ERROR(PutFile(vault, put.key(), input, put.umask()).status());
  return rpc::Response();
}

StatusOr<rpc::Response> Get(Vault& vault, const rpc::Get& get, const ByteSink& output) {
  std::optional<VersionId> version;
  if (!get.version_id().empty()) {
    CFS_ASSIGN_OR_RETURN(version, ParseVersionId(get.version_id()));
  }
  const ByteRange range{.offset = get.offset(), .length = get.length()};
  CFS_RETURN_IF_ERROR(GetFile(vault, get.key(), output, range, version).status());
  return rpc::Response();
}

rpc::Entry EntryOf(KeyEntry found) {
  rpc::Entry entry;
  entry.set_key(std::move(found.key));
  entry.set_mode(found.attributes.mode);
  entry.set_size(found.attributes.size);
  *entry.mutable_mtime() = ToRpc(found.attributes.mtime);
  if (found.deleted) *entry.mutable_deleted() = ToRpc(*found.deleted);
  entry.set_file_id(found.attributes.node.Hex());
  if (found.attributes.version) entry.set_version_id(found.attributes.version->Hex());
  return entry;
}

StatusOr<rpc::Response> Find(Vault& vault, const rpc::Find& find) {
  CFS_ASSIGN_OR_RETURN(const auto names, SplitKey(find.key()));
  CFS_ASSIGN_OR_RETURN(const Attributes found, FindKey(vault, names));
  rpc::Response response;
  *response.mutable_entry() = EntryOf({JoinKey(names), found});
  return response;
}

StatusOr<rpc::Response> List(Vault& vault, const rpc::List& list) {
  const auto by_prefix = list.deleted() ? ListDeletedPrefix : ListPrefix;
  const auto by_key = list.deleted() ? ListDeletedKey : ListKey;
  CFS_ASSIGN_OR_RETURN(
      KeyPage found, list.has_prefix() ? by_prefix(vault, list.prefix(), list.limit(), list.after())
                                       : by_key(vault, list.key(), list.limit(), list.after()));
  rpc::Response response;
  rpc::Page& page = *response.mutable_page();
  page.set_next(found.next.value_or(""));
  for (KeyEntry& entry : found.entries) {
    const Attributes attributes = entry.attributes;
    rpc::Entry& added = *page.add_entries() = EntryOf(std::move(entry));
    if (list.tells_if_local() && S_ISREG(attributes.mode))
      added.set_is_local(IsLocal(vault, attributes.node).value_or(false));
  }
  return response;
}

StatusOr<rpc::Response> Conflicts(Vault& vault, const rpc::ListConflicts& request) {
  constexpr int kPageEntries = 1024;
  CFS_ASSIGN_OR_RETURN(std::vector<Conflict> all, ListConflicts(vault));
  rpc::Response response;
  rpc::Page& page = *response.mutable_page();
  for (Conflict& conflict : all) {
    if (conflict.copy.key <= request.after()) continue;
    if (page.entries_size() == kPageEntries) {
      page.set_next(page.entries(kPageEntries - 1).key());
      break;
    }
    rpc::Entry& entry = *page.add_entries() = EntryOf(std::move(conflict.copy));
    entry.set_lost_key(std::move(conflict.lost_key));
  }
  return response;
}

StatusOr<rpc::Response> GetStatus(Vault& vault, const rpc::GetStatus& request,
                                  const std::string& mounted_at, const ByteSink& output) {
  // Measuring this many takes a second or two.
  constexpr uint64_t kMaxVersionsMeasuredUnasked = 250'000;
  CFS_ASSIGN_OR_RETURN(const VaultStatus status, vault.GetStatus());
  rpc::Response response;
  rpc::Report& report = *response.mutable_report();
  report.set_vault_id(status.vault_id);
  report.set_device_name(status.device_name);
  report.set_mounted_at(mounted_at);
  report.set_files(status.files);
  report.set_directories(status.directories);
  report.set_live_bytes(status.live_bytes);
  report.set_stored_bytes(status.stored_bytes);
  report.set_available_bytes(status.disk.available_bytes);
  report.set_conflicts(status.conflicts);
  report.mutable_frontier()->Add(status.frontier.begin(), status.frontier.end());
  report.mutable_damage()->Add(status.damage.begin(), status.damage.end());
  report.set_write_failure(status.write_failure);
  report.set_clock_warning(vault.engine().ledger().catalog().GetClockWarning().value_or(""));
  report.set_anchoring_failures(status.cas_counters.anchoring_failures);
  report.set_converged_writers(status.cas_counters.converged_writers);
  report.set_cache_invalidations(status.cas_counters.cache_invalidations);
  CFS_RETURN_IF_ERROR(AddSyncToReport(vault, report));
  const bool measure = request.measure() || status.versions <= kMaxVersionsMeasuredUnasked;
  CFS_RETURN_IF_ERROR(AddHistoryToReport(vault, measure, output, report));
  return response;
}

StatusOr<rpc::Response> Check(Vault& vault, const rpc::Check& check, const ByteSink& output) {
  const auto report = [&](const Problem& problem) {
    rpc::Event event;
    event.mutable_problem()->set_description(problem.description);
    event.mutable_problem()->set_repaired(problem.repaired);
    if (problem.key) event.mutable_problem()->set_key(*problem.key);
    return SendEvent(event, output);
  };
  CFS_ASSIGN_OR_RETURN(
      const CheckSummary found,
      CheckVault(vault, {check.read_data(), check.repair(), report, SendProgress(output),
                         check.give_up_lost(), CredentialsOf(check)}));
  rpc::Response response;
  rpc::CheckSummary& summary = *response.mutable_check_summary();
  summary.set_packs(found.packs);
  summary.set_versions(found.versions);
  summary.set_problems(found.problems);
  summary.set_repaired(found.repaired);
  summary.set_absent_packs(found.absent_packs);
  return response;
}

StatusOr<rpc::Response> Configure(Vault& vault, const rpc::Config& config) {
  if (config.has_value()) CFS_RETURN_IF_ERROR(SetConfig(vault, config.name(), config.value()));
  std::vector<ConfigEntry> entries;
  if (config.has_name()) {
    CFS_ASSIGN_OR_RETURN(entries.emplace_back(), GetConfig(vault, config.name()));
  } else {
    CFS_ASSIGN_OR_RETURN(entries, ListConfig(vault));
  }
  rpc::Response response;
  for (const ConfigEntry& entry : entries) {
    rpc::Settings::One& one = *response.mutable_settings()->add_all();
    one.set_name(entry.name);
    one.set_value(entry.value);
    one.set_meaning(entry.meaning);
  }
  return response;
}

}  // namespace

StatusOr<rpc::Response> LocalService::Call(const rpc::Request& request, const Streams& streams) {
  switch (request.operation_case()) {
    case rpc::Request::kPut:
      return Put(vault_, request.put(), streams.input);
    case rpc::Request::kGet:
      return Get(vault_, request.get(), streams.output);
    case rpc::Request::kPutTree:
      return Handle(vault_, request.put_tree(), streams.input);
    case rpc::Request::kGetTree:
      return Handle(vault_, request.get_tree(), streams.output);
    case rpc::Request::kFind:
      return Find(vault_, request.find());
    case rpc::Request::kList:
      return List(vault_, request.list());
    case rpc::Request::kGetStatus:
      return GetStatus(vault_, request.get_status(), mounted_at_, streams.output);
    case rpc::Request::kCheck:
      return Check(vault_, request.check(), streams.output);
    case rpc::Request::kHistory:
      return Handle(vault_, request.history());
    case rpc::Request::kRestore:
      return Handle(vault_, request.restore(), streams.output);
    case rpc::Request::kSnapshot:
      return Handle(vault_, request.snapshot());
    case rpc::Request::kRetire:
      return Handle(vault_, request.retire(), streams.output);
    case rpc::Request::kPurge:
      return Handle(vault_, request.purge(), streams.output);
    case rpc::Request::kCollect:
      return Handle(vault_, request.collect(), streams.output);
    case rpc::Request::kConfig:
      return Configure(vault_, request.config());
    case rpc::Request::kSync:
      if (request.sync().publishes_at_unmount()) publishes_at_unmount_ = true;
      return Handle(vault_, request.sync(), streams.output);
    case rpc::Request::kChangeStores:
      return Handle(vault_, request.change_stores());
    case rpc::Request::kInvite:
      return Handle(vault_, request.invite());
    case rpc::Request::kApprove:
      return Handle(vault_, request.approve());
    case rpc::Request::kRevoke:
      return Handle(vault_, request.revoke());
    case rpc::Request::kKeep:
      return Handle(vault_, request.keep(), streams.output);
    case rpc::Request::kListMembers:
      return Handle(vault_, request.list_members());
    case rpc::Request::kListConflicts:
      return Conflicts(vault_, request.list_conflicts());
    case rpc::Request::kClose: {
      CFS_ASSIGN_OR_RETURN(const bool is_in_use, close_());
      rpc::Response response;
      response.set_is_in_use(is_in_use);
      return response;
    }
    case rpc::Request::OPERATION_NOT_SET:
      break;
  }
  return Fail(Failure::kOther,
              "the daemon is too old for this command; unmount the vault and mount it again");
}

}  // namespace cipherfs
