#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>

#include "storage/units/frames.h"
#include "tools/scale/device.h"
#include "tools/scale/fixture.h"
#include "tools/scale/generator.h"
#include "tools/scale/pipeline_steps.h"
#include "tools/scale/plain_store.h"
#include "tools/scale/trials.h"
#include "vault/layout.h"
#include "vault/sync/store_layout.h"
#include "vault/sync/sync.h"

namespace cipherfs::scale {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kFullBytes = 100'000'000'000;
constexpr uint64_t kSmallFileBytes = 65'536;

// The packs that a transfer log shows fetched, in order, as a vault's directory names them.
std::vector<std::string> FetchedPacks(const Path& log) {
  std::vector<std::string> packs;
  std::ifstream lines(log);
  for (std::string action, key, bytes; lines >> action >> key >> bytes;) {
    if (action == "get" && key.starts_with(kPacksPrefix))
      packs.push_back(key.substr(kPacksPrefix.size()));
  }
  return packs;
}

// One run, with a new source, store and target.
class Pipeline {
 public:
  Pipeline(Trial& trial, uint64_t bytes, int run)
      : trial_(trial),
        bytes_(bytes),
        logs_(trial.options().directory / absl::StrCat("transfers-", run)),
        store_(trial.StoreNamed(absl::StrCat("store-", getpid(), "-", run))),
        plain_store_(trial.StoreNamed(absl::StrCat("plain-", getpid(), "-", run))) {}

  Status Run() {
    fs::remove_all(logs_);
    fs::create_directory(logs_);
    CFS_ASSIGN_OR_RETURN(const double generating, TimeGenerator());
    const Stopwatch all;
    CFS_RETURN_IF_ERROR(ImportLargeFile(generating));
    const Stopwatch copying;
    CFS_RETURN_IF_ERROR(TimePlainCopies());
    const double set_aside = copying.seconds();
    CFS_RETURN_IF_ERROR(Publish());
    CFS_RETURN_IF_ERROR(FetchIndex());
    CFS_RETURN_IF_ERROR(FetchContent());
    CFS_RETURN_IF_ERROR(ReadBack());
    trial_.Judge("pipeline", all.seconds() - set_aside);
    CFS_RETURN_IF_ERROR(StopAndResume("cancelled", Stop::kCancel));
    CFS_RETURN_IF_ERROR(StopAndResume("killed", Stop::kKill));
    CFS_RETURN_IF_ERROR(ReadRangesOnDemand());
    CFS_RETURN_IF_ERROR(trial_.exceeded());
    CFS_RETURN_IF_ERROR(Discard(store_));
    for (const Path& device : {target_, indexed_}) fs::remove_all(device);
    return Ok();
  }

 private:
  StatusOr<Json> Step(const std::string& limit, const std::string& device, const Work& work,
                      std::optional<double> target = {}) {
    CFS_ASSIGN_OR_RETURN(const Report report, trial_.RunDevice(device, work, limit));
    trial_.Judge(limit, report.seconds, target);
    return report.result;
  }

  Status Discard(const StoreUrl& store) {
    return trial_.DoAside("clean up", [&] { return EmptyStore(store); });
  }

  StatusOr<double> TimeGenerator() {
    CFS_RETURN_IF_ERROR(trial_.Begin("generator alone"));
    CFS_RETURN_IF_ERROR(trial_.DoAside("init", [&] { return CreateDevice(source_); }));
    const uint64_t sample = std::min<uint64_t>(bytes_, 1'000'000'000);
    CFS_ASSIGN_OR_RETURN(const Report alone,
                         trial_.RunAside("generator", [&] { return Generate(sample); }));
    return alone.seconds * static_cast<double>(bytes_) / static_cast<double>(sample);
  }

  Status ImportLargeFile(double generating) {
    CFS_RETURN_IF_ERROR(trial_.Begin("1. import"));
    const VaultWork import = [&](Vault& vault) { return Import(vault, "large.bin", 0, bytes_); };
    CFS_ASSIGN_OR_RETURN(files_["large.bin"],
                         Step("import", "source", OnDevice(source_, {}, import), generating / 0.8));
    older_packs_ = ListFiles(source_ / layout::kPacks);

    CFS_RETURN_IF_ERROR(trial_.Begin("reopen and verify the source"));
    const VaultWork verify = [&](Vault& vault) -> StatusOr<Json> {
      CFS_RETURN_IF_ERROR(CheckImported(vault, files_));
      CompressedSize compressed;
      const ByteSink compress = [&](std::string_view bytes) {
        compressed.Add(bytes);
        return Ok();
      };
      CFS_RETURN_IF_ERROR(GetFile(vault, "large.bin", compress).status());
      return Json{{"compressed_plaintext_bytes", compressed.Finish()}};
    };
    return trial_.RunDevice("source", OnDevice(source_, {}, verify)).status();
  }

  Status TimePlainCopies() {
    CFS_RETURN_IF_ERROR(trial_.Begin("plain copy to the store"));
    CFS_ASSIGN_OR_RETURN(
        const Report up,
        trial_.RunAside(
            "copy", Doing([&] { return CopyToStore(source_ / layout::kPacks, plain_store_); })));
    CFS_RETURN_IF_ERROR(trial_.Begin("plain copy from the store"));
    CFS_ASSIGN_OR_RETURN(
        const Report down,
        trial_.RunAside("copy", Doing([&] { return CopyFromStore(plain_store_, target_); })));
    fs::remove_all(target_);
    trial_.stage()["link_bytes_per_second"] = {
        {"up", static_cast<double>(bytes_) / up.seconds},
        {"down", static_cast<double>(bytes_) / down.seconds}};
    const double share = store_.kind == StoreUrl::Kind::kDirectory ? 0.8 : 0.5;
    publish_target_ = up.seconds / share;
    fetch_target_ = down.seconds / share;
    return Discard(plain_store_);
  }

  Status Publish() {
    const Work join = DoingOnDevice(source_, {}, [&](Vault& vault) -> Status {
      CFS_RETURN_IF_ERROR(AddStore(vault, store_));
      return AddMember(vault, target_);
    });
    CFS_RETURN_IF_ERROR(trial_.RunAside("join", join).status());
    CFS_RETURN_IF_ERROR(trial_.Begin("2. publish"));
    const VaultWork publish = [&](Vault& vault) -> StatusOr<Json> {
      Json files = files_;
      CFS_ASSIGN_OR_RETURN(files["small/a.bin"], Import(vault, "small/a.bin", 1, kSmallFileBytes));
      CFS_ASSIGN_OR_RETURN(files["small/b.bin"], Import(vault, "small/b.bin", 2, kSmallFileBytes));
      CFS_ASSIGN_OR_RETURN(const SyncSummary moved, SyncVault(vault));
      CFS_ASSIGN_OR_RETURN(const SyncStatus sync, GetSyncStatus(vault));
      CFS_RETURN_IF_ERROR(ExpectEqual("safe_to_remove", sync.safe_to_remove, true));
      CFS_ASSIGN_OR_RETURN(const VaultStatus status, vault.GetStatus());
      return Json{
          {"files", files}, {"frontier", status.frontier}, {"wire_bytes", moved.sent_bytes}};
    };
    CFS_ASSIGN_OR_RETURN(
        const Json published,
        Step("publish", "source",
             OnDevice(source_, {.transfer_log = logs_ / "publish.tsv"}, publish), publish_target_));
    files_ = published.at("files");
    frontier_ = published.at("frontier");
    packs_ = ListFiles(source_ / layout::kPacks);
    CFS_ASSIGN_OR_RETURN(const Report store, trial_.RunAside("survey", [&]() -> StatusOr<Json> {
      return CountStoreBytes(store_);
    }));
    const uint64_t plaintext = bytes_ + (2 * kSmallFileBytes);
    trial_.stage().update({{"source_plaintext_bytes", plaintext},
                           {"tag_and_map_bytes", CountBytes(source_ / layout::kPacks) - plaintext},
                           {"source", DescribeVault(source_)},
                           {"store_ciphertext_bytes", store.result}});
    fs::remove_all(source_);  // It is off from here on.
    return Ok();
  }

  StatusOr<Json> FindMissing() {
    const VaultWork check = [&](Vault& vault) { return CheckMissing(vault, files_); };
    CFS_ASSIGN_OR_RETURN(
        const Report report,
        trial_.RunAside("count what is missing", OnDevice(target_, {.is_offline = true}, check)));
    uint64_t absent_bytes = 0;
    for (const auto& [pack, size] : packs_)
      absent_bytes += fs::exists(target_ / layout::kPacks / pack) ? 0 : size;
    CFS_RETURN_IF_ERROR(
        ExpectEqual("missing_bytes", report.result.at("missing_bytes"), Json(absent_bytes)));
    return report.result;
  }

  Status FetchIndex() {
    CFS_RETURN_IF_ERROR(trial_.Begin("3. index"));
    const VaultWork sync = [](Vault& vault) -> StatusOr<Json> {
      CFS_ASSIGN_OR_RETURN(const SyncSummary moved, SyncVault(vault, {.scope = SyncScope::kIndex}));
      return Json{{"wire_bytes", moved.fetched_bytes}};
    };
    CFS_RETURN_IF_ERROR(Step("index", "target", OnDevice(target_, {}, sync)).status());
    CFS_ASSIGN_OR_RETURN(const Json missing, FindMissing());
    CopyDevice(target_, indexed_);
    return ExpectEqual("missing_units", missing.at("missing_units"),
                       Json(CeilDiv(bytes_, kMaxUnitBytes) + 2));
  }

  Work Fetching(const Path& log, Stop stop = Stop::kNever) const {
    const uint64_t durable_bytes = std::min<uint64_t>(bytes_ / 10, 1'000'000'000);
    return OnDevice(target_, {.transfer_log = log},
                    [=](Vault& vault) { return Fetch(vault, stop, durable_bytes); });
  }

  Status CheckComplete() {
    CFS_ASSIGN_OR_RETURN(const Json missing, FindMissing());
    CFS_RETURN_IF_ERROR(ExpectEqual("missing_units", missing.at("missing_units"), Json(0)));
    trial_.stage()["target"] = DescribeVault(target_);
    return ListFiles(target_ / layout::kPacks) == packs_
               ? Ok()
               : Wrong("the target's packs are not the source's");
  }

  Status FetchContent() {
    CFS_RETURN_IF_ERROR(trial_.Begin("4. content"));
    const Path log = logs_ / "fetch.tsv";
    CFS_RETURN_IF_ERROR(Step("fetch", "target", Fetching(log), fetch_target_).status());
    const std::vector<std::string> order = FetchedPacks(log);
    const auto newest = std::ranges::find_if(
        order, [&](const std::string& pack) { return !older_packs_.contains(pack); });
    trial_.Judge("packs_before_newest", static_cast<double>(newest - order.begin()));
    return CheckComplete();
  }

  Work ReadingBack() const {
    return DoingOnDevice(target_, {.is_offline = true}, [this](Vault& vault) -> Status {
      CFS_RETURN_IF_ERROR(CheckImported(vault, files_));
      return CheckFrontier(vault, frontier_);
    });
  }

  Status ReadBack() {
    CFS_RETURN_IF_ERROR(trial_.Begin("5. read back"));
    return Step("read_back", "target", ReadingBack(), static_cast<double>(bytes_) / 700e6).status();
  }

  Status StopAndResume(const std::string& name, Stop stop) {
    CopyDevice(indexed_, target_);
    CFS_RETURN_IF_ERROR(trial_.Begin("4. content, " + name + " and resumed"));
    const Path log = logs_ / (name + ".tsv");
    CFS_ASSIGN_OR_RETURN(const Report first, trial_.supervisor().Run("target", Fetching(log, stop),
                                                                     trial_.PatienceFor("fetch")));
    trial_.AddDevice(first);
    if (stop != Stop::kKill || first.exit_code != 128 + SIGKILL) CFS_RETURN_IF_ERROR(first.status);

    const Stopwatch downtime;
    CFS_ASSIGN_OR_RETURN(const Json missing, FindMissing());
    if (missing.at("missing_units") == 0) return Wrong("it ended before it could be stopped");
    uint64_t fetched_again = 0;
    for (const std::string& pack : FetchedPacks(log))
      fetched_again += fs::exists(target_ / layout::kPacks / pack) ? 0 : packs_.at(pack);
    trial_.stage().update(
        {{"downtime_seconds", downtime.seconds()}, {"resent_bytes", fetched_again}});

    CFS_ASSIGN_OR_RETURN(const Report second, trial_.RunDevice("target", Fetching(log), "fetch"));
    trial_.Judge("fetch", first.seconds + second.seconds);
    CFS_RETURN_IF_ERROR(ExpectEqual("count of bytes fetched on resuming",
                                    second.result.at("wire_bytes"), missing.at("missing_bytes")));
    CFS_RETURN_IF_ERROR(CheckComplete());
    CFS_RETURN_IF_ERROR(
        ExpectEqual("count of staged bytes", TemporaryBytes(target_ / layout::kPacks).Count(), 0U));
    return trial_.RunAside("read back", ReadingBack()).status();
  }

  Status ReadRangesOnDemand() {
    CopyDevice(indexed_, target_);
    CFS_RETURN_IF_ERROR(trial_.Begin("ranges with no content here"));
    const Work read = DoingOnDevice(target_, {.transfer_log = logs_ / "ranges.tsv"},
                                    [&](Vault& vault) { return CheckRanges(vault, files_); });
    return trial_.RunDevice("target", read).status();
  }

  Trial& trial_;
  const uint64_t bytes_;
  const Path logs_;
  const StoreUrl store_;
  const StoreUrl plain_store_;
  const Path source_ = trial_.data() / "source";
  const Path target_ = trial_.data() / "target";
  const Path indexed_ = trial_.data() / "indexed";  // The target, as step 3 left it.

  Json files_;
  Json frontier_;
  std::map<std::string, uint64_t> older_packs_;  // Those of the large file.
  std::map<std::string, uint64_t> packs_;
  double publish_target_ = 0;
  double fetch_target_ = 0;
};

}  // namespace

Status TryLargeFile(Trial& trial, uint64_t bytes) {
  CFS_RETURN_IF_ERROR(trial.Prepare((3 * bytes) + (256 * kMiB), bytes >= kFullBytes));
  trial.ClearData();
  int run = 0;
  return trial.Repeat([&] { return Pipeline(trial, bytes, ++run).Run(); });
}

}  // namespace cipherfs::scale
