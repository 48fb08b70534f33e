#include "tools/commands/status_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <vector>

#include "storage/base/bytes.h"
#include "tools/commands/parts.h"
#include "tools/output/text.h"

namespace cipherfs {
namespace {

// Less than one unit.
constexpr uint64_t kNearlyFullBytes = 16 * kMiB;

std::vector<std::string> FindConcerns(const rpc::Report& report) {
  std::vector<std::string> concerns;
  if (!report.write_failure().empty())
    concerns.push_back("writes are refused: " + report.write_failure());
  for (const std::string& damage : report.damage()) concerns.push_back("damage: " + damage);
  if (!report.clock_warning().empty()) concerns.push_back(report.clock_warning());
  if (report.has_content_at_risk()) {
    concerns.emplace_back(
        "some content is in no store, or cannot be read; 'cipherfs check' names it");
  }
  if (report.is_revoked()) concerns.emplace_back("this device has been revoked");
  if (report.role().empty())
    concerns.emplace_back("this device awaits approval, or 'cipherfs sync' after it");
  if (report.available_bytes() < kNearlyFullBytes) {
    concerns.emplace_back(
        "the disk is full; deleting frees nothing until 'cipherfs retire' and 'gc'");
  }
  for (const rpc::Stores::One& store : report.stores().all()) {
    if (!store.problem().empty()) concerns.push_back(store.problem());
  }
  if (report.conflicts() > 0) {
    concerns.push_back(FormatCount(report.conflicts(), "conflict") + "; see 'cipherfs conflicts'");
  }
  return concerns;
}

std::string DescribeSafety(const rpc::Report& report) {
  if (report.safe_to_remove()) return "yes";
  if (report.has_content_at_risk()) return "no: some content is in no store, or cannot be read";
  return report.stores().all().empty() ? "no: this device may have the only copy; it has no store"
                                       : "no: this device has the only copy of something";
}

std::string DescribeDevice(const rpc::Report& report) {
  if (report.role().empty()) return report.device_name();
  return absl::StrFormat("%s (%s, of %s)", report.device_name(),
                         report.is_revoked() ? "revoked" : report.role(),
                         FormatCount(report.devices(), "device"));
}

std::string DescribeHistory(const rpc::Report& report) {
  const std::string retention = AsOptions(report.retention());
  return absl::StrCat(
      report.has_history_bytes() ? FormatSize(report.history_bytes()) : "not measured (--measure)",
      ", ", FormatCount(report.snapshots(), "snapshot"), "; ",
      retention.empty() ? "everything is kept" : "retired by " + retention);
}

// As far as this device knows: others may have published since it last looked.
std::string DescribeSync(const rpc::Report& report) {
  if (report.safe_to_remove() && report.missing_bytes() + report.awaited_segments() == 0)
    return "nothing waiting";
  return absl::StrCat(FormatSize(report.unpublished_bytes()), " to publish, ",
                      FormatSize(report.missing_bytes()), " to fetch",
                      report.awaited_segments() > 0 ? ", and changes that have not arrived" : "");
}

}  // namespace

std::string DescribeVault(const rpc::Report& report) {
  std::string text;
  const auto line = [&](const char* label, const std::string& value) {
    absl::StrAppendFormat(&text, "%-16s%s\n", label, EscapeForTerminal(value));
  };
  const std::vector<std::string> concerns = FindConcerns(report);
  if (concerns.empty()) line("State", "no problem seen since the vault was opened");
  for (const std::string& concern : concerns) line("ATTENTION", concern);
  line("Safe to remove", DescribeSafety(report));
  text += "\n";

  line("Mounted", report.mounted_at().empty() ? "no" : "at " + report.mounted_at());
  line("Files", absl::StrFormat("%d (%s), and %s", report.files(), FormatSize(report.live_bytes()),
                                FormatCount(report.directories(), "folder")));
  line("History", DescribeHistory(report));
  line("On disk", FormatSize(report.local_bytes()) +
                      (report.is_partial() ? " of " + FormatSize(report.stored_bytes()) : "") +
                      "; " + FormatSize(report.available_bytes()) + " free");
  if (report.reclaimable_bytes() > 0)
    line("Reclaimable", FormatSize(report.reclaimable_bytes()) + "; 'cipherfs gc' frees it");
  if (!report.pending().devices().empty()) line("Collection", DescribePending(report.pending()));
  if (report.is_partial()) {
    line("Partial", FormatSize(report.pinned_bytes()) + " pinned, " +
                        FormatSize(report.cache_bytes()) + " cached");
    for (const std::string& pin : report.pins()) line("Pin", pin.empty() ? "everything" : pin);
  }
  line("Device", DescribeDevice(report));
  for (const rpc::Stores::One& store : report.stores().all()) line("Store", store.url());
  if (!report.stores().all().empty()) line("Sync", DescribeSync(report));
  if (report.late_records() > 0) {
    line("After revoking", FormatCount(report.late_records(), "change") +
                               " of a revoked device had already reached another, and stayed");
    for (const std::string& key : report.late_keys()) line("", key);
  }
  line("Vault", report.vault_id());
  return text;
}

}  // namespace cipherfs
