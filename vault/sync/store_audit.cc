#include "vault/sync/store_audit.h"

#include <vector>

#include "storage/units/range_cache.h"
#include "vault/engine.h"
#include "vault/log/segment_log.h"
#include "vault/members/membership.h"
#include "vault/sync/store_layout.h"

namespace cipherfs {

Status AuditStore(Engine& engine, PackTransfers& transfers, WorkerPool& workers, Remote& remote,
                  const std::function<Status(const std::string&)>& report,
                  absl::FunctionRef<StatusOr<bool>()> goes_on) {
  const auto complain = [&](const std::string& key) {
    return report(key + " is damaged in " + remote.store.name());
  };
  const auto audit = [&](const std::string& key, const Digest& digest, uint64_t size) -> Status {
    CFS_RETURN_IF_ERROR(goes_on().status());
    if (!remote.holdings.Contains(digest, size)) return Ok();
    CFS_ASSIGN_OR_RETURN(const auto bytes,
                         ReadObject(remote.store, key, digest, size, remote.call));
    if (bytes) return Ok();
    remote.holdings.Remove(digest, size);
    remote.holdings.MarkCorrupt(digest);
    return complain(key);
  };
  const auto membership = engine.directory().membership();
  for (const auto& [digest, bytes] : membership->objects())
    CFS_RETURN_IF_ERROR(audit(MemberKey(digest), digest, bytes.size()));
  SegmentLog& segments = engine.ledger().parts().segments;
  for (const SegmentPlace& place : segments.AppliedInOrder()) {
    const StatusOr<uint64_t> size = segments.StoredSize(place.digest);
    if (size.ok()) CFS_RETURN_IF_ERROR(audit(SegmentKey(place), place.digest, *size));
  }

  const auto is_there = [&](const PackInventory::Pack& pack) {
    return remote.holdings.HasCopy(pack.id, pack.bytes);
  };
  CFS_ASSIGN_OR_RETURN(const auto packs, engine.inventory().Select([&](const auto& pack) {
    return is_there(pack) && (pack.is_held || engine.cache().Contains(pack.id, 0, pack.bytes));
  }));
  const auto verify = [&](const PackInventory::Pack& pack) {
    return transfers.Verify(pack, remote.store, remote.holdings, remote.call).status();
  };
  CFS_RETURN_IF_ERROR(transfers.ForEach(packs, workers, verify, goes_on).status());
  for (const PackInventory::Pack& pack : packs) {
    if (!is_there(pack)) CFS_RETURN_IF_ERROR(complain(PackKey(pack.id)));
  }
  return Ok();
}

}  // namespace cipherfs
