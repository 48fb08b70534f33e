#include <algorithm>

#include "tools/service/event_stream.h"
#include "tools/service/handlers.h"
#include "vault/history/snapshots.h"
#include "vault/maintenance/purge.h"
#include "vault/maintenance/retire.h"
#include "vault/vault.h"

namespace cipherfs {
namespace {

Retention RetentionOf(const rpc::Retention& given) {
  Retention retention{.key = given.key(), .deleted = given.deleted()};
  if (given.has_keep_last()) retention.keep_last = given.keep_last();
  if (given.has_keep_daily()) retention.keep_daily = given.keep_daily();
  if (given.has_keep_within_seconds()) retention.keep_within.emplace(given.keep_within_seconds());
  return retention;
}

rpc::Retention RpcOf(const Retention& retention) {
  rpc::Retention result;
  result.set_key(retention.key);
  result.set_deleted(retention.deleted);
  if (retention.keep_last) result.set_keep_last(*retention.keep_last);
  if (retention.keep_daily) result.set_keep_daily(*retention.keep_daily);
  if (retention.keep_within) result.set_keep_within_seconds(retention.keep_within->count());
  return result;
}

rpc::Retired RpcOf(const Retired& retired) {
  rpc::Retired result;
  result.set_key(retired.key);
  result.set_versions(retired.versions);
  result.set_bytes(retired.bytes);
  return result;
}

rpc::Pending RpcOf(const PendingCollection& pending) {
  rpc::Pending result;
  result.set_bytes(pending.condemned_bytes);
  result.set_awaits_copy(pending.awaits_copy);
  result.mutable_devices()->Add(pending.awaited_devices.begin(), pending.awaited_devices.end());
  return result;
}

rpc::Collected RpcOf(const CollectSummary& summary) {
  rpc::Collected result;
  *result.mutable_pending() = RpcOf(summary.pending);
  result.set_freed_bytes(summary.removed_bytes -
                         std::min(summary.removed_bytes, summary.written_bytes));
  result.set_removed_packs(summary.removed_packs);
  result.set_written_packs(summary.written_packs);
  result.set_damaged_packs(summary.damaged_packs);
  return result;
}

}  // namespace

StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Retire& request, const ByteSink& output) {
  Retention retention = RetentionOf(request.retention());
  if (!request.has_retention()) {
    CFS_ASSIGN_OR_RETURN(retention, GetStandingRetention(vault.engine()));
    if (!retention.retires_anything()) {
      return Fail(Failure::kBadInput,
                  "there is no standing policy; say what to retire with --keep-last, "
                  "--keep-within, --keep-daily or --deleted");
    }
  }
  RetireOptions options{.dry_run = request.dry_run(), .progress = SendProgress(output)};
  if (request.dry_run()) {
    options.report = [&](const Retired& path) {
      rpc::Event event;
      *event.mutable_retired() = RpcOf(path);
      return SendEvent(event, output);
    };
  }
  Retired total;
  if (retention.retires_anything()) {
    CFS_ASSIGN_OR_RETURN(total, Retire(vault, retention, options));
  }
  if (request.save() && !request.dry_run())
    CFS_RETURN_IF_ERROR(SetStandingRetention(vault, retention));
  rpc::Response response;
  *response.mutable_retired() = RpcOf(total);
  return response;
}

StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Purge& request, const ByteSink& output) {
  CFS_ASSIGN_OR_RETURN(const PurgeSummary summary,
                       Purge(vault, request.key(), SendProgress(output), CredentialsOf(request)));
  rpc::Response response;
  rpc::Purged& purged = *response.mutable_purged();
  purged.set_versions(summary.versions);
  *purged.mutable_collected() = RpcOf(summary.collected);
  purged.set_remaining_bytes(summary.remaining_bytes);
  purged.mutable_sharers()->Add(summary.sharers.begin(), summary.sharers.end());
  purged.mutable_lost_history()->Add(summary.lost_history.begin(), summary.lost_history.end());
  purged.set_is_open(summary.is_open);

  return response;
}

StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Collect& request, const ByteSink& output) {
  CFS_ASSIGN_OR_RETURN(const CollectSummary summary,
                       Collect(vault, {.thorough = request.thorough(),
                                       .forgets_copies = request.forgets_copies(),
                                       .progress = SendProgress(output),
                                       .credentials = CredentialsOf(request)}));
  rpc::Response response;
  *response.mutable_collected() = RpcOf(summary);
  return response;
}

Status AddHistoryToReport(Vault& vault, bool measure, const ByteSink& output, rpc::Report& report) {
  // The rest of the report is most wanted when these cannot be had.
  report.set_snapshots(ListSnapshots(vault).value_or(std::vector<SnapshotInfo>()).size());
  *report.mutable_retention() = RpcOf(GetStandingRetention(vault.engine()).value_or(Retention()));
  *report.mutable_pending() =
      RpcOf(FindPendingCollection(vault.engine()).value_or(PendingCollection()));
  if (!measure) return Ok();
  const StatusOr<SpaceUse> space = MeasureSpace(vault, SendProgress(output));
  if (!space.ok()) return FailureOf(space.status()) == Failure::kDamage ? Ok() : space.status();
  report.set_history_bytes(space->history_bytes);
  report.set_reclaimable_bytes(space->reclaimable_bytes);
  return Ok();
}

}  // namespace cipherfs
