#include "vault/check/check.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cerrno>
#include <string>
#include <vector>

#include "vault/check/check_report.h"
#include "vault/check/content_check.h"
#include "vault/check/orphans.h"
#include "vault/check/pack_check.h"
#include "vault/check/version_check.h"
#include "vault/engine.h"
#include "vault/log/segment_log.h"
#include "vault/sync/pack_inventory.h"
#include "vault/sync/synchronizer.h"

namespace cipherfs {
namespace {

Status CheckLog(Engine& engine, CheckReport& report) {
  SegmentLog& segments = engine.ledger().parts().segments;
  CFS_ASSIGN_OR_RETURN(const auto findings, segments.Verify(report.options().repair));
  for (const Finding& finding : findings) {
    CFS_RETURN_IF_ERROR(
        report.Add({.description = finding.description, .repaired = finding.repaired}));
  }
  for (const std::string& damage : engine.journal_damage()) {
    CFS_RETURN_IF_ERROR(report.Add({.description = damage + "; the changes there are lost"}));
  }
  return Ok();
}

Status CheckIndex(Engine& engine, CheckReport& report) {
  CFS_ASSIGN_OR_RETURN(const auto damage, engine.ledger().VerifyIndex());
  if (damage) {
    CFS_RETURN_IF_ERROR(
        report.Add({.description = *damage + "; rebuilt the index", .repaired = true}));
  }
  if (!report.options().repair) return Ok();
  CFS_ASSIGN_OR_RETURN(const uint64_t salvaged, engine.ledger().RebuildIndex());
  if (salvaged == 0) return Ok();
  return report.Add({.description = absl::StrCat(salvaged,
                                                 " records were in no segment; stored them "
                                                 "again from the old index"),
                     .repaired = true});
}

Status GiveUpLostSegments(Engine& engine, CheckReport& report) {
  SegmentLog& segments = engine.ledger().parts().segments;
  CFS_RETURN_IF_ERROR(segments.Verify(false).status());
  const std::vector<Digest> gaps = segments.Gaps();
  if (gaps.empty()) return Ok();
  CFS_RETURN_IF_ERROR(CheckIndex(engine, report));  // It saves those of their records that it has.
  CFS_RETURN_IF_ERROR(engine.ledger().AbandonGaps());
  for (const Digest& gap : gaps) {
    CFS_RETURN_IF_ERROR(
        report.Add({.description = "gave up segment " + gap.Hex(), .repaired = true}));
  }
  return Ok();
}

StatusOr<CheckSummary> CheckThisDevice(Engine& engine, const CheckOptions& options) {
  const MutexLock lock(engine.collection_mutex());
  SegmentLog& segments = engine.ledger().parts().segments;
  if (options.repair && engine.is_read_only()) return PosixError(EROFS, "cannot repair");
  if (options.repair && engine.files().listener() && !segments.damage().empty()) {
    return Fail(
        Failure::kInUse,
        "a segment is lost, so repair may change any name; unmount the vault and run it again");
  }
  CheckReport report(options);
  ContentCheck contents(engine.contents().units(), engine.ledger().catalog());
  if (options.repair && options.give_up_lost)
    CFS_RETURN_IF_ERROR(GiveUpLostSegments(engine, report));
  CFS_RETURN_IF_ERROR(CheckLog(engine, report));
  CFS_RETURN_IF_ERROR(CheckIndex(engine, report));
  CFS_RETURN_IF_ERROR(CheckPacks(engine, contents, report));
  CFS_RETURN_IF_ERROR(CheckOrphans(engine, report));
  const uint64_t earlier_problems = report.summary().problems;
  CFS_RETURN_IF_ERROR(CheckVersions(engine, contents, report));
  ContentRisks& risks = engine.synchronizer().risks();
  // Versions in packs that no store has are tracked by sync, which also notices their repair.
  const bool has_unreadable_versions =
      report.summary().problems > earlier_problems && !risks.has_packs_in_no_store();
  // The report is complete without it, and the disk may be read-only or full.
  risks.SetHasUnreadableVersions(has_unreadable_versions).IgnoreError();
  if (risks.has_records_in_no_store()) {
    CFS_RETURN_IF_ERROR(report.Add(
        {.description = "no store has all the segments and member objects that this device has; "
                        "sync a device that can write, or copy the files out"}));
  }
  if (risks.retains_needed_packs()) {
    CFS_RETURN_IF_ERROR(report.Add(
        {.description = "a kept version needs a dropped pack, which may be only on this device; "
                        "sync a device that can write, or copy the files out"}));
  }
  if (options.repair) CFS_RETURN_IF_ERROR(engine.ledger().Sync());
  return report.summary();
}

// Syncs before the check, to fetch what this device lacks, and after it, to mend the stores.
StatusOr<CheckSummary> RepairWithStores(Vault& vault, const CheckOptions& options) {
  Engine& engine = vault.engine();
  uint64_t mended = 0;
  const auto report_mended = [&](const std::string& description) {
    ++mended;
    return options.report({.description = description, .repaired = true});
  };
  // Before anything is taken for lost. If this sync fails, that shows again below.
  SegmentLog& segments = engine.ledger().parts().segments;
  CFS_RETURN_IF_ERROR(segments.Verify(false).status());
  const std::vector<Digest> gaps = segments.Gaps();
  SyncOptions sync{.credentials = options.credentials, .progress = options.progress};
  Status first = SyncVault(vault, sync).status();
  if (absl::IsCancelled(first)) return first;
  for (const Digest& gap : gaps) {
    if (!std::ranges::binary_search(segments.Gaps(), gap))
      CFS_RETURN_IF_ERROR(report_mended("segment " + gap.Hex() + " was lost; fetched it again"));
  }
  CFS_ASSIGN_OR_RETURN(CheckSummary summary, CheckThisDevice(engine, options));

  std::vector<std::string> resent;
  if (options.read_data && engine.is_writer()) {
    sync.report_damage = [&](const std::string& description) {
      resent.push_back(description);
      return Ok();
    };
  }
  Status synced =
      FailureOf(first) == Failure::kUnreachable && engine.synchronizer().Stores().size() == 1
          ? first
          : SyncVault(vault, sync).status();
  for (const std::string& description : resent) {
    CFS_RETURN_IF_ERROR(synced.ok() ? report_mended(description + "; sent it again")
                                    : options.report({description}));
  }
  summary.problems += mended;
  summary.repaired += mended;
  // Damage that is left here explains a failure better.
  if (summary.problems == summary.repaired)
    CFS_RETURN_IF_ERROR(
        Annotate(synced, "this device is sound, but its stores were not all repaired"));
  return summary;
}

}  // namespace

StatusOr<CheckSummary> CheckVault(Vault& vault, const CheckOptions& options) {
  Engine& engine = vault.engine();
  if (options.repair && engine.has_stores() && !engine.is_read_only())
    return RepairWithStores(vault, options);
  return CheckThisDevice(engine, options);
}

}  // namespace cipherfs
