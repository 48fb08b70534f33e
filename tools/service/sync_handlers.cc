#include <algorithm>

#include "tools/service/event_stream.h"
#include "tools/service/handlers.h"
#include "vault/engine.h"
#include "vault/keys/recovery_key.h"
#include "vault/partial/keeper.h"
#include "vault/partial/partial.h"
#include "vault/sync/devices.h"
#include "vault/sync/revoked_records.h"
#include "vault/sync/sync.h"

namespace cipherfs {
namespace {

rpc::Stores RpcOf(const std::vector<StoreState>& stores) {
  rpc::Stores result;
  for (const StoreState& store : stores) {
    rpc::Stores::One& one = *result.add_all();
    one.set_url(store.url.ToText());
    one.set_problem(store.problem);
  }
  return result;
}

rpc::Response AsResponse(const std::vector<Member>& members) {
  rpc::Response response;
  for (const Member& member : members) {
    rpc::Members::One& one = *response.mutable_members()->add_all();
    one.set_name(member.name.value_or(""));
    one.set_role(std::string(NameOf(member.role)));
    one.set_fingerprint(member.fingerprint);
    one.set_is_this_device(member.is_this_device);
    one.set_is_revoked(member.is_revoked);
  }
  return response;
}

}  // namespace

StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Sync& request, const ByteSink& output) {
  SyncOptions options{.resends = request.resends(),
                      .credentials = CredentialsOf(request),
                      .progress = SendProgress(output)};
  if (request.scope() == rpc::Sync::INDEX) options.scope = SyncScope::kIndex;
  if (request.scope() == rpc::Sync::PUBLISHING) options.scope = SyncScope::kPublishing;
  CFS_ASSIGN_OR_RETURN(const SyncSummary summary, SyncVault(vault, options));
  rpc::Response response;
  response.mutable_synced()->set_sent_bytes(summary.sent_bytes);
  response.mutable_synced()->set_fetched_bytes(summary.fetched_bytes);
  return response;
}

StatusOr<rpc::Response> Handle(Vault& vault, const rpc::ChangeStores& request) {
  if (request.has_add()) {
    CFS_ASSIGN_OR_RETURN(const StoreUrl url, StoreUrl::FromText(request.add()));
    CFS_RETURN_IF_ERROR(AddStore(vault, url, CredentialsOf(request)));
  } else if (request.has_remove()) {
    CFS_ASSIGN_OR_RETURN(const StoreUrl url, StoreUrl::FromText(request.remove()));
    CFS_RETURN_IF_ERROR(RemoveStore(vault, url, request.force()));
  }
  rpc::Response response;
  *response.mutable_stores() = RpcOf(ListStores(vault));
  return response;
}

StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Invite& /*request*/) {
  rpc::Response response;
  CFS_ASSIGN_OR_RETURN(*response.mutable_invitation(), InviteDevice(vault));
  return response;
}

StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Approve& request) {
  CFS_ASSIGN_OR_RETURN(const JoinRequest joiner, JoinRequest::Parse(request.request()));
  CFS_ASSIGN_OR_RETURN(const Role role, ParseRole(request.role()));
  CFS_ASSIGN_OR_RETURN(const Member member, ApproveDevice(vault, joiner, role));
  return AsResponse({member});
}

StatusOr<rpc::Response> Handle(Vault& vault, const rpc::ListMembers& /*request*/) {
  return AsResponse(ListDevices(vault));
}

StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Revoke& request) {
  std::optional<RecoveryKey> key;
  if (request.has_recovery_key()) {
    CFS_ASSIGN_OR_RETURN(key, RecoveryKey::Parse(request.recovery_key()));
  }
  const auto revoke = [&](const Identity& recovery) {
    return RevokeDevice(vault, request.device(), &recovery);
  };
  CFS_ASSIGN_OR_RETURN(const Member member,
                       key ? revoke(key->DeriveIdentity()) : RevokeDevice(vault, request.device()));
  return AsResponse({member});
}

StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Keep& request, const ByteSink& output) {
  rpc::Response response;
  rpc::Kept& kept = *response.mutable_kept();
  kept.set_is_partial(vault.engine().keeper().is_partial());
  const auto sync = [&](SyncScope scope) {
    return SyncVault(vault, {.scope = scope,
                             .runs_upkeep = true,
                             .credentials = CredentialsOf(request),
                             .progress = SendProgress(output)})
        .status();
  };
  if (request.action() == rpc::Keep::UNPIN) {
    CFS_ASSIGN_OR_RETURN(const size_t removed, Unpin(vault, request.key()));
    kept.set_removed_pins(removed);
  } else if (request.action() == rpc::Keep::PIN) {
    CFS_RETURN_IF_ERROR(Pin(vault, request.key()));
    CFS_ASSIGN_OR_RETURN(const SyncStatus status, GetSyncStatus(vault));
    if (status.missing_units > 0) {
      CFS_RETURN_IF_ERROR(Annotate(sync(SyncScope::kEverything),
                                   request.key() + " is pinned, but has yet to be fetched"));
    }
  } else {
    CFS_ASSIGN_OR_RETURN(Evicted evicted, Evict(vault, request.key()));
    kept.set_freed_bytes(evicted.freed_bytes);
    if (evicted.unpublished_bytes > 0) {
      CFS_RETURN_IF_ERROR(Annotate(sync(SyncScope::kPublishing),
                                   request.key() + " stays until a store is seen to have it"));
      CFS_ASSIGN_OR_RETURN(evicted, Evict(vault, request.key()));
      kept.set_freed_bytes(kept.freed_bytes() + evicted.freed_bytes);
    }
    kept.set_pinned_bytes(evicted.pinned_bytes);
    kept.set_unpublished_bytes(evicted.unpublished_bytes);
  }
  return response;
}

Status AddSyncToReport(Vault& vault, rpc::Report& report) {
  const std::vector<Member> members = ListDevices(vault);
  report.set_devices(
      static_cast<uint64_t>(std::ranges::count(members, false, &Member::is_revoked)));
  const auto membership = vault.engine().directory().membership();
  if (membership->own() != nullptr) report.set_role(std::string(NameOf(membership->own()->role)));
  report.set_is_revoked(membership->is_revoked());
  // The rest of the report is most wanted when these cannot be had.
  const LateChanges late = FindLateChanges(vault.engine()).value_or(LateChanges());
  report.set_late_records(late.records);
  report.mutable_late_keys()->Add(late.keys.begin(), late.keys.end());
  for (std::string& pin : ListPins(vault).value_or(std::vector<std::string>()))
    report.add_pins(std::move(pin));
  CFS_ASSIGN_OR_RETURN(const SyncStatus status, GetSyncStatus(vault));
  *report.mutable_stores() = RpcOf(status.stores);
  report.set_missing_units(status.missing_units);
  report.set_missing_bytes(status.missing_bytes);
  report.set_awaited_segments(status.awaited_segments);
  report.set_unpublished_bytes(status.unpublished_bytes);
  report.set_is_partial(status.is_partial);
  report.set_local_bytes(status.local_bytes);
  report.set_pinned_bytes(status.pinned_bytes);
  report.set_cache_bytes(status.cache_bytes);
  report.set_has_content_at_risk(status.has_content_at_risk);
  report.set_safe_to_remove(status.safe_to_remove);
  return Ok();
}

}  // namespace cipherfs
