#include "tests/vault/simulation/final_checks.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <set>

#include "storage/units/range_cache.h"
#include "tests/vault/simulation/naive_merge.h"
#include "vault/check/check.h"
#include "vault/engine.h"
#include "vault/history/snapshots.h"
#include "vault/maintenance/census.h"
#include "vault/maintenance/condemnation.h"
#include "vault/members/membership.h"
#include "vault/partial/eviction.h"
#include "vault/partial/keeper.h"
#include "vault/partial/partial.h"
#include "vault/sync/sync.h"
#include "vault/tree/rows.h"
#include "vault/tree/transaction.h"

namespace cipherfs {
namespace {

Status Wrong(const std::string& message) { return Fail(Failure::kOther, message); }

StatusOr<RecordSet> ReadRecords(Vault& vault) {
  SegmentLog& segments = vault.engine().ledger().parts().segments;
  RecordSet records;
  for (const SegmentPlace& place : segments.AppliedInOrder()) {
    CFS_ASSIGN_OR_RETURN(const std::string bytes, segments.ReadStored(place.digest));
    CFS_ASSIGN_OR_RETURN(const Segment segment,
                         OpenSegment(bytes, *vault.engine().directory().membership()));
    pb::SegmentPayload payload;
    if (!ParseMessage(segment.payload, payload)) return Wrong("a segment's payload cannot be read");
    for (std::string_view rest = payload.records(); !rest.empty();) {
      pb::Record record;
      CFS_RETURN_IF_ERROR(TakeRecord(rest, record));
      // Clones that recover one journal each seal its records.
      const auto known = records.emplace(IdOf(record.id()), record).first;
      if (known->second.SerializeAsString() != record.SerializeAsString()) {
        return Wrong("two records have the id " + known->first.Hex());
      }
    }
  }
  return records;
}

// All that devices must agree on, and the model leaves out.
StatusOr<std::string> DescribeDetails(Vault& vault) {
  CFS_ASSIGN_OR_RETURN(const VaultStatus status, vault.GetStatus());
  std::string text = absl::StrFormat(
      "  %d files, %d directories, %d bytes, %d versions, %d conflicts\n", status.files,
      status.directories, status.live_bytes, status.versions, status.conflicts);
  CFS_ASSIGN_OR_RETURN(const auto all, ReadAllAttributes(vault));
  for (const auto& [path, one] : all) {
    absl::StrAppendFormat(&text, "  %s: %d bytes, %d links, times %d %d %d\n", path, one.size,
                          one.links, one.atime.seconds, one.mtime.seconds, one.ctime.seconds);
  }
  return text;
}

// A Full device reads only what it holds, or a store could make up for what sync left out.
Status CheckContent(Vault& vault, NodeId file, const OpenOptions& options,
                    const std::string& expected) {
  CFS_ASSIGN_OR_RETURN(const auto handle, vault.OpenFile(file, options));
  std::string bytes(handle->size(), '\0');
  const Status read =
      (vault.engine().keeper().is_partial() ? handle->Read(0, bytes) : handle->ReadIfHeld(0, bytes))
          .status();
  CFS_RETURN_IF_ERROR(read);
  return bytes == expected ? handle->Close() : Wrong("its bytes are not those written");
}

std::set<VersionId> RetiredIn(const RecordSet& records) {
  std::set<VersionId> retired;
  for (const auto& [id, record] : records) {
    const std::string_view pairs = record.retire().versions();
    for (size_t at = rows::kIdBytes; at < pairs.size(); at += 2 * rows::kIdBytes)
      retired.insert(rows::LoadId<VersionId>(pairs.substr(at)));
  }
  return retired;
}

Status CheckKeeping(Vault& vault, const ShownTree& tree) {
  CFS_ASSIGN_OR_RETURN(const SyncStatus status, GetSyncStatus(vault));
  if (!status.is_partial) return Ok();
  if (status.cache_bytes > CacheLimitOf(vault.engine().directory().settings()))
    return Wrong("the cache is over its limit");
  CFS_ASSIGN_OR_RETURN(const CondemnedPacks condemned, FindCondemnedPacks(vault.engine()));
  CFS_ASSIGN_OR_RETURN(const auto spare, vault.engine().inventory().Select([&](const auto& pack) {
    return IsEvictable(pack) && !condemned.contains(pack.id);
  }));
  if (!spare.empty()) return Wrong("it holds a pack that is published and not pinned");
  vault.engine().cache().Shrink(UINT64_MAX);
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string> pins, ListPins(vault));
  for (const auto& [path, shown] : tree) {
    const auto covers = [&, &key = path](const std::string& pin) {
      return (key + "/").starts_with("/" + pin + "/");
    };
    if (shown.version && std::ranges::any_of(pins, covers) &&
        !IsLocal(vault, shown.node).value_or(false)) {
      return Wrong(path + " is pinned, but not here");
    }
  }
  return Ok();
}

Status CheckTree(Vault& vault, const ShownTree& model, const Writes& writes) {
  CFS_ASSIGN_OR_RETURN(const ShownTree tree, ReadTree(vault));
  if (tree != model) {
    return Wrong(absl::StrCat("it shows\n", Describe(tree), "and the model\n", Describe(model)));
  }
  for (const auto& [path, shown] : tree) {
    if (!shown.version) continue;
    if (!writes.contains(*shown.version)) return Wrong(path + " has a version that nobody wrote");
    CFS_RETURN_IF_ERROR(
        Annotate(CheckContent(vault, shown.node, {}, writes.at(*shown.version).bytes), path));
  }
  return Ok();
}

Status CheckNothingIsLost(Vault& vault, const ShownTree& tree, const RecordSet& records,
                          const Writes& writes) {
  std::set<std::optional<VersionId>> visible;
  for (const auto& [path, shown] : tree) visible.insert(shown.version);
  const std::set<VersionId> retired = RetiredIn(records);
  const auto membership = vault.engine().directory().membership();
  for (const auto& [version, write] : writes) {
    const bool is_promised = write.is_promised && membership->RoleOf(write.author);
    if (!is_promised && !records.contains(version.As<RecordId>())) continue;
    if (!retired.contains(version)) {
      CFS_RETURN_IF_ERROR(
          Annotate(CheckContent(vault, write.file, {.version = version}, write.bytes),
                   "version " + version.Hex()));
    }
    // A conflict copy is removed in favour of a later version with the same bytes.
    const bool has_later_duplicate =
        std::any_of(writes.upper_bound(version), writes.end(), [&](const auto& later) {
          return later.second.bytes == write.bytes &&
                 records.contains(later.first.template As<RecordId>());
        });
    if (!write.is_superseded && !visible.contains(version) && !has_later_duplicate) {
      return Wrong(absl::StrCat("nobody replaced version ", version.Hex(), ", yet it is not in\n",
                                Describe(tree)));
    }
  }
  return Ok();
}

Status CheckSnapshot(Vault& vault, const Moment& at, NodeId directory, const Writes& writes) {
  CFS_ASSIGN_OR_RETURN(const auto entries, vault.List(directory, {}, 1000, at));
  for (const DirectoryEntry& entry : entries) {
    const Attributes& found = entry.attributes;
    if (S_ISDIR(found.mode)) CFS_RETURN_IF_ERROR(CheckSnapshot(vault, at, found.node, writes));
    if (!found.version) continue;
    CFS_RETURN_IF_ERROR(
        Annotate(CheckContent(vault, found.node, {.at = at}, writes.at(*found.version).bytes),
                 "version " + found.version->Hex() + " in a snapshot"));
  }
  return Ok();
}

Status CheckStatus(Vault& vault) {
  CFS_ASSIGN_OR_RETURN(const SyncStatus sync, GetSyncStatus(vault));
  if (sync.missing_units + sync.awaited_segments + sync.unpublished_bytes > 0 ||
      !sync.safe_to_remove) {
    return Wrong(
        absl::StrFormat("%d units missing, %d segments awaited, %d bytes unpublished, at risk: %d, "
                        "safe to remove: %d",
                        sync.missing_units, sync.awaited_segments, sync.unpublished_bytes,
                        sync.has_content_at_risk, sync.safe_to_remove));
  }
  CFS_ASSIGN_OR_RETURN(const VaultStatus status, vault.GetStatus());
  if (!status.damage.empty()) return Wrong(status.damage.front());
  return status.write_failure.empty() ? Ok() : Wrong(status.write_failure);
}

Status CheckIntegrity(Vault& vault) {
  const auto report = [](const Problem& problem) { return Wrong("check: " + problem.description); };
  CFS_ASSIGN_OR_RETURN(const CheckSummary summary,
                       CheckVault(vault, {.read_data = true, .report = report}));
  return summary.absent_packs == 0 || vault.engine().keeper().is_partial()
             ? Ok()
             : Wrong("check finds packs absent");
}

}  // namespace

Status CheckConvergence(std::span<Vault* const> vaults, const Writes& writes) {
  CFS_ASSIGN_OR_RETURN(const RecordSet records, ReadRecords(*vaults.front()));
  CFS_ASSIGN_OR_RETURN(const std::string first_details, DescribeDetails(*vaults.front()));
  const ShownTree model = MergeNaively(records);
  const auto check = [&](Vault& vault) {
    // First, because status repeats the verdict of the latest check, which may predate a rescue.
    CFS_RETURN_IF_ERROR(CheckIntegrity(vault));
    CFS_RETURN_IF_ERROR(CheckStatus(vault));
    CFS_RETURN_IF_ERROR(CheckKeeping(vault, model));
    CFS_RETURN_IF_ERROR(CheckTree(vault, model, writes));
    const StatusOr<std::string> details = DescribeDetails(vault);
    CFS_RETURN_IF_ERROR(details.status());
    if (*details != first_details) {
      return Wrong(absl::StrCat("it has\n", *details, "and the first device\n", first_details));
    }
    CFS_RETURN_IF_ERROR(CheckNothingIsLost(vault, model, records, writes));
    CFS_ASSIGN_OR_RETURN(const std::vector<SnapshotInfo> snapshots, ListSnapshots(vault));
    for (const SnapshotInfo& snapshot : snapshots)
      CFS_RETURN_IF_ERROR(CheckSnapshot(vault, {.snapshot = snapshot.id}, kRootNode, writes));
    return Ok();
  };
  for (Vault* vault : vaults) {
    CFS_RETURN_IF_ERROR(
        Annotate(check(*vault), "at the end, " + vault->engine().directory().device_name()));
  }
  return Ok();
}

Status CheckNoGarbage(std::span<Vault* const> vaults, const std::set<Digest>& stored) {
  CFS_ASSIGN_OR_RETURN(const Census census, EstimateCensus(vaults.front()->engine(), {}));
  CFS_RETURN_IF_ERROR(census.unread);
  std::set<Digest> recorded;
  for (const PackUse& use : census.packs) {
    if (use.garbage_bytes() > 0) return Wrong("a pack still holds garbage");
    if (use.pack) recorded.insert(*use.pack);
  }
  if (recorded != stored)
    return Wrong(absl::StrCat("the store holds ", stored.size(), " packs, and records name ",
                              recorded.size()));
  for (Vault* vault : vaults) {
    CFS_ASSIGN_OR_RETURN(const auto dropped, vault->engine().inventory().Dropped());
    if (!dropped.empty())
      return Wrong(vault->engine().directory().device_name() + " still has a dropped pack");
  }
  return Ok();
}

}  // namespace cipherfs
