#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>

#include "tools/scale/device.h"
#include "tools/scale/fixture.h"
#include "tools/scale/plain_store.h"
#include "tools/scale/trials.h"
#include "vault/history/history.h"
#include "vault/paths/listing.h"
#include "vault/sync/sync.h"

namespace cipherfs::scale {
namespace {

struct Listing {
  enum class Kind : uint8_t { kDirectory, kPrefix, kHistory };
  Kind kind;
  std::string key;
  uint64_t entries;
};

std::vector<Listing> ListingsOf(const FixturePlan& plan) {
  return {{Listing::Kind::kDirectory, "", 1},
          {Listing::Kind::kDirectory, FixturePlan::DirectoryOf(0),
           std::min<uint64_t>(plan.files, 1000)},
          {Listing::Kind::kPrefix, "d/", plan.files + CeilDiv(plan.files, 1000)},
          {Listing::Kind::kHistory, FixturePlan::KeyOf(1), FixturePlan::OlderVersionsOf(1) + 1},
          {Listing::Kind::kPrefix, FixturePlan::DirectoryOf(0) + "/none", 0}};
}

struct Page {
  uint64_t entries = 0;
  std::optional<std::string> next;
};

StatusOr<Page> ReadPage(Vault& vault, const Listing& listing, const std::string& token) {
  const auto count = [](const auto& page) -> StatusOr<Page> {
    CFS_RETURN_IF_ERROR(page.status());
    return Page{page->entries.size(), page->next};
  };
  if (listing.kind == Listing::Kind::kHistory)
    return count(ListHistory(vault, listing.key, kPageSize, token));
  return count((listing.kind == Listing::Kind::kPrefix ? ListPrefix : ListKey)(vault, listing.key,
                                                                               kPageSize, token));
}

// The tokens of the first, middle and last page, by number.
StatusOr<Json> FindTokens(Vault& vault, const Listing& listing) {
  const uint64_t last = std::max<uint64_t>(CeilDiv(listing.entries, kPageSize), 1) - 1;
  Json tokens;
  uint64_t entries = 0;
  for (std::optional<std::string> token = ""; token;) {
    const uint64_t number = entries / kPageSize;
    if (number == 0 || number == last / 2 || number == last)
      tokens[std::to_string(number)] = *token;
    CFS_ASSIGN_OR_RETURN(const Page page, ReadPage(vault, listing, *token));
    entries += page.entries;
    token = page.next;
  }
  CFS_RETURN_IF_ERROR(
      ExpectEqual("count of entries in '" + listing.key + "'", entries, listing.entries));
  return tokens;
}

StatusOr<Json> TimePage(Vault& vault, const Listing& listing, uint64_t number,
                        const std::string& token) {
  const Stopwatch watch;
  CFS_ASSIGN_OR_RETURN(const Page page, ReadPage(vault, listing, token));
  const double seconds = watch.seconds();
  CFS_RETURN_IF_ERROR(
      ExpectEqual("count of entries in a page", page.entries,
                  std::min<uint64_t>(kPageSize, listing.entries - (number * kPageSize))));
  return Json{{"key", listing.key}, {"page", number}, {"seconds", seconds}};
}

StatusOr<Json> TimeEveryPage(Vault& vault) {
  std::vector<double> seconds;
  for (std::optional<std::string> token = ""; token;) {
    const Stopwatch watch;
    CFS_ASSIGN_OR_RETURN(const KeyPage page, ListPrefix(vault, "d/", kPageSize, *token));
    seconds.push_back(watch.seconds());
    token = page.next;
  }
  std::ranges::sort(seconds);
  return Json{{"pages", seconds.size()},
              {"median_seconds", seconds[seconds.size() / 2]},
              {"99th_percentile_seconds", seconds[seconds.size() * 99 / 100]},
              {"worst_seconds", seconds.back()}};
}

StatusOr<Json> Sync(Vault& vault, SyncScope scope) {
  CFS_ASSIGN_OR_RETURN(const SyncSummary moved, SyncVault(vault, {.scope = scope}));
  CFS_ASSIGN_OR_RETURN(const SyncStatus status, GetSyncStatus(vault));
  return Json{{"wire_bytes", moved.sent_bytes + moved.fetched_bytes},
              {"segments", moved.fetched_segments},
              {"missing_units", status.missing_units}};
}

StatusOr<std::string> HashOf(const Path& path) {
  CFS_ASSIGN_OR_RETURN(const Descriptor file, Descriptor::Open(path, O_RDONLY));
  Sha256 hash;
  CFS_RETURN_IF_ERROR(ReadInPieces(file.get(), path.native(), [&](std::string_view piece) {
    hash.Update(piece);
    return Ok();
  }));
  return hash.Finish().Hex();
}

class ManyFiles {
 public:
  ManyFiles(Trial& trial, const FixturePlan& plan, const std::set<std::string>& stages)
      : trial_(trial),
        plan_(plan),
        stages_(stages),
        paths_{trial.data()},
        store_(trial.StoreNamed("store")) {}

  Status Run() {
    CFS_RETURN_IF_ERROR(Prepare());
    CFS_RETURN_IF_ERROR(trial_.Repeat([&] {
      if (stages_.contains("start")) CFS_RETURN_IF_ERROR(StartCold());
      if (stages_.contains("pages")) CFS_RETURN_IF_ERROR(TimePages());
      if (stages_.contains("pages")) CFS_RETURN_IF_ERROR(TimeWalk());
      if (stages_.contains("index") || stages_.contains("content"))
        CFS_RETURN_IF_ERROR(JoinAlone());
      return stages_.contains("ten") ? JoinAllAtOnce() : Ok();
    }));
    if (trial_.options().keeps_data || !trial_.exceeded().ok()) return Ok();
    return trial_.DoAside("clean up", [&] { return EmptyStore(store_); });
  }

 private:
  Path Target(uint64_t member) const { return trial_.data() / absl::StrCat("target", member); }

  Status Prepare() {
    // A device's segments, their copies and its index, which compactions double for a while.
    constexpr uint64_t kDeviceBytesPerVersion = 1200;
    constexpr uint64_t kDeviceBytes = 64 * kMiB;
    const bool exists = std::filesystem::exists(paths_.summary());

    const uint64_t devices = stages_.contains("ten") ? FixturePlan::kMembers + 1 : 3;
    CFS_RETURN_IF_ERROR(trial_.Prepare(
        ((exists ? 1 : 3) * plan_.CountBytes()) +
            (devices * (kDeviceBytes + (plan_.CountVersions() * kDeviceBytesPerVersion))),
        plan_.is_full_size() && stages_ == AllFileStages()));
    for (const std::string& stage : AllFileStages()) {
      if (!stages_.contains(stage)) trial_.evidence()["not_run"].push_back(stage);
    }
    if (!exists) trial_.ClearData();
    CFS_RETURN_IF_ERROR(trial_.Begin("prepare"));
    if (!exists) {
      CFS_ASSIGN_OR_RETURN(const Report made, trial_.RunDevice("source", [&] {
        return MakeFixture(paths_, plan_, store_);
      }));
      std::ofstream(paths_.summary()) << made.result.dump(1) << '\n';
    }
    Json fixture = Json::parse(std::ifstream(paths_.summary()));
    if (fixture.at("files") != plan_.files || fixture.at("content_divisor") != plan_.divisor ||
        fixture.at("store") != store_.ToText())
      return Fail(Failure::kBadInput, "the fixture that was kept here has another size or store");
    CFS_ASSIGN_OR_RETURN(fixture["manifest_sha256"], HashOf(paths_.manifest()));
    CFS_ASSIGN_OR_RETURN(const Report surveyed,
                         trial_.RunAside("survey", [&] { return Survey(); }));
    tokens_ = surveyed.result.at("tokens");
    fixture["store_ciphertext_bytes"] = surveyed.result.at("store_bytes");
    trial_.evidence()["machine"]["link_bytes_per_second"] = surveyed.result.at("link");
    fixture["source"] = DescribeVault(paths_.source());
    trial_.evidence()["fixture"] = fixture;
    return Ok();
  }

  StatusOr<Json> Survey() const {
    return WithVault(paths_.source(), {.is_offline = true}, [&](Vault& vault) -> StatusOr<Json> {
      Json found;
      CFS_ASSIGN_OR_RETURN(found["store_bytes"], CountStoreBytes(store_));
      CFS_ASSIGN_OR_RETURN(found["link"], MeasureLink(store_));
      for (const Listing& listing : ListingsOf(plan_)) {
        CFS_ASSIGN_OR_RETURN(found["tokens"].emplace_back(), FindTokens(vault, listing));
      }
      return found;
    });
  }

  Status StartCold() {
    CFS_RETURN_IF_ERROR(trial_.Begin("cold start"));
    const Work start_program = [&]() -> StatusOr<Json> {
      execl("/proc/self/exe", "cipherfs-scale", "first-page", paths_.source().c_str(), nullptr);
      return SystemError(errno, "cannot start the program anew");
    };
    CFS_ASSIGN_OR_RETURN(const Report report,
                         trial_.RunDevice("source", start_program, "cold_start"));
    trial_.Judge("cold_start", report.seconds);
    return Ok();
  }

  // Each in a new process, which has read nothing but what opening a vault does.
  Status TimePages() {
    CFS_RETURN_IF_ERROR(trial_.Begin("pages"));
    for (size_t index = 0; const Listing& listing : ListingsOf(plan_)) {
      for (const auto& token : tokens_.at(index++).items()) {
        if (trial_.is_cold()) CFS_RETURN_IF_ERROR(EmptyPageCache(paths_.source()));
        const Work read = OnDevice(paths_.source(), {.is_offline = true}, [&](Vault& vault) {
          return TimePage(vault, listing, std::stoull(token.key()), token.value());
        });
        CFS_ASSIGN_OR_RETURN(const Report report, trial_.RunDevice("source", read));
        trial_.Judge(trial_.is_cold() ? "cold_page" : "warm_page", report.result.at("seconds"));
      }
    }
    return Ok();
  }

  // In one process, as a mount serves them. No page is read twice.
  Status TimeWalk() {
    CFS_RETURN_IF_ERROR(trial_.Begin("every page"));
    const Work walk = OnDevice(paths_.source(), {.is_offline = true}, TimeEveryPage);
    CFS_ASSIGN_OR_RETURN(const Report report, trial_.RunDevice("source", walk));
    trial_.Judge("page_in_a_walk", report.result.at("99th_percentile_seconds"));
    return Ok();
  }

  static Work Syncing(const Path& device, SyncScope scope) {
    return OnDevice(device, {}, [scope](Vault& vault) { return Sync(vault, scope); });
  }

  StatusOr<Report> Check(const Path& device, Status (*check)(Vault&, const FixturePaths&)) {
    const Work work = DoingOnDevice(device, {.is_offline = true},
                                    [&](Vault& vault) { return check(vault, paths_); });
    return trial_.RunDevice("check " + device.filename().native(), work);
  }

  Status JoinAlone() {
    const Path target = Target(1);
    CopyDevice(paths_.approved(1), target);
    CFS_RETURN_IF_ERROR(trial_.Begin("first index"));
    CFS_ASSIGN_OR_RETURN(
        const Report index,
        trial_.RunDevice("target1", Syncing(target, SyncScope::kIndex), "first_index"));
    CFS_RETURN_IF_ERROR(Check(target, CheckIndex).status());
    trial_.Judge("first_index", index.seconds);

    if (stages_.contains("content")) {
      CFS_RETURN_IF_ERROR(trial_.Begin("Full content"));
      CFS_ASSIGN_OR_RETURN(const Report content,
                           trial_.RunDevice("target1", Syncing(target, SyncScope::kEverything)));
      CFS_ASSIGN_OR_RETURN(const Report check, Check(target, CheckContent));
      trial_.Judge("full_content", content.seconds + check.seconds);
      trial_.Judge("index_and_content", index.seconds + content.seconds + check.seconds);
    }
    trial_.stage()["target"] = DescribeVault(target);
    std::filesystem::remove_all(target);
    return Ok();
  }

  // The tenth is the source, which syncs meanwhile.
  Status JoinAllAtOnce() {
    std::vector<Path> devices = {paths_.source()};
    for (uint64_t member = 1; member < FixturePlan::kMembers; ++member)
      CopyDevice(paths_.approved(member), devices.emplace_back(Target(member)));
    CFS_RETURN_IF_ERROR(trial_.Begin("ten devices"));
    Supervisor& supervisor = trial_.supervisor();
    const Stopwatch watch;
    std::vector<pid_t> processes;
    for (const Path& device : devices) {
      CFS_ASSIGN_OR_RETURN(processes.emplace_back(),
                           supervisor.Start(device.filename(), Syncing(device, SyncScope::kIndex),
                                            trial_.PatienceFor("ten_devices")));
    }
    double heap = 0;  // A sum of peaks, so at least the peak of the sum.
    double wire_bytes = 0;
    for (const pid_t process : processes) {
      const Report report = supervisor.Await(process);
      trial_.AddDevice(report);
      CFS_RETURN_IF_ERROR(Annotate(report.status, report.name));
      heap += static_cast<double>(report.heap);
      wire_bytes += report.result.at("wire_bytes").get<double>();
    }
    trial_.Judge("ten_devices", watch.seconds());
    trial_.stage()["wire_bytes_per_second"] = wire_bytes / watch.seconds();
    trial_.Judge("rss_of_ten", static_cast<double>(supervisor.peaks().rss));
    trial_.Judge("heap_of_ten", heap);
    for (const Path& device : devices) {
      CFS_RETURN_IF_ERROR(Check(device, CheckIndex).status());
      if (device != paths_.source()) std::filesystem::remove_all(device);
    }
    return Ok();
  }

  Trial& trial_;
  const FixturePlan& plan_;
  const std::set<std::string>& stages_;
  const FixturePaths paths_;
  const StoreUrl store_;
  Json tokens_;  // For each listing.
};

}  // namespace

StatusOr<Json> ReadFirstPage(const Path& vault) {
  return WithVault(vault, {.is_offline = true}, [](Vault& open) -> StatusOr<Json> {
    CFS_ASSIGN_OR_RETURN(const KeyPage page, ListPrefix(open, "d/", kPageSize));
    CFS_RETURN_IF_ERROR(ExpectEqual("first file", page.entries.at(1).key, FixturePlan::KeyOf(0)));
    return Json{{"entries", page.entries.size()}};
  });
}

Status TryManyFiles(Trial& trial, const FixturePlan& plan, const std::set<std::string>& stages) {
  return ManyFiles(trial, plan, stages).Run();
}

}  // namespace cipherfs::scale
