#include "tools/scale/trial.h"

#include <absl/strings/str_format.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "storage/crypto/random.h"
#include "tools/output/console.h"
#include "tools/scale/commit.h"
#include "vault/sync/sync.h"

namespace cipherfs::scale {
namespace {

constexpr const char* kIdName = ".cipherfs-scale";

std::string FindOrMakeId(const Path& directory) {
  constexpr size_t kDigits = 16;
  std::string id;
  if (std::ifstream(directory / kIdName) >> id) return id;
  id = ToHex(SystemRandom().NewSalt()).substr(0, kDigits);
  std::ofstream(directory / kIdName) << id << '\n';
  return id;
}

std::string ProcessorName() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(':') + 2);
  }
  return "unknown";
}

Json DescribeMachine() {
  utsname system{};
  uname(&system);
  return {{"processor", ProcessorName()},
          {"cores", std::thread::hardware_concurrency()},
          {"memory_bytes", sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)},
          {"kernel", system.release}};
}

}  // namespace

std::map<std::string, Limit> DefaultLimits() {
  return {
      {"rss", {512 * kMiB, 256 * kMiB}},
      {"heap", {512 * kMiB, 256 * kMiB}},
      {"swap", {0, {}}},
      {"cold_start", {30, 1}},
      {"cold_page", {5, 0.05}},
      {"warm_page", {5, 0.005}},
      {"page_in_a_walk", {5, 0.005}},
      {"first_index", {1800, 45}},
      {"full_content", {21'600, 90}},
      {"index_and_content", {23'400, {}}},
      {"ten_devices", {3600, 400}},
      {"rss_of_ten", {5 * kGiB, 2.5 * kGiB}},
      {"heap_of_ten", {5 * kGiB, 2.5 * kGiB}},
      {"import", {1800, {}}},
      {"publish", {3600, {}}},
      {"index", {300, 1}},
      {"fetch", {3600, {}}},
      {"packs_before_newest", {2 * kTransferThreads, kTransferThreads - 1}},
      {"read_back", {1800, {}}},
      {"pipeline", {14'400, {}}},
      {"mount_load", {3600, {}}},
      {"growth_per_file", {{}, 1.5}},
  };
}

bool Trial::HasUsed(const Path& directory) { return std::filesystem::exists(directory / kIdName); }

Trial::Trial(TrialOptions options)
    : options_(std::move(options)),
      data_(DataIn(options_.directory)),
      id_(FindOrMakeId(options_.directory)),
      supervisor_(options_.directory / "memory-samples.csv", data_),
      evidence_({{"verdict", "not run"},
                 {"verdict_at_full_size", "not run"},
                 {"command_line", options_.command_line},
                 {"commit", kCommit},
                 {"build", CIPHERFS_BUILD},
                 {"machine", DescribeMachine()},
                 {"transfers_at_once", kTransferThreads},
                 {"bytes_in_flight", kMaxBytesInFlight},
                 {"wire_bytes_include",
                  "the bodies of packs and segments, and no headers, listings or retries"}}) {
  std::filesystem::create_directories(data_);
}

void Trial::ClearData() const {
  std::filesystem::remove_all(data_);
  std::filesystem::create_directory(data_);
}

StoreUrl Trial::StoreNamed(const std::string& name) const {
  if (!options_.bucket) return {.path = data_ / name};
  StoreUrl url = *options_.bucket;
  absl::StrAppend(&url.prefix, url.prefix.empty() ? "" : "/", "scale-", id_, "/", name);
  return url;
}

double Trial::BudgetOf(const std::string& limit) const {
  return options_.limits.at(limit).budget.value();
}

double Trial::PatienceFor(const std::string& limit) const { return 60 + (2 * BudgetOf(limit)); }

Status Trial::Prepare(uint64_t needed_bytes, bool is_whole) {
  const TrialOptions specified;
  evidence_["is_full_run"] = is_whole && options_.limits == specified.limits &&
                             options_.cold_runs >= specified.cold_runs &&
                             options_.warm_runs >= specified.warm_runs &&
                             (!options_.bucket || options_.server_directory);
  CFS_RETURN_IF_ERROR(WriteEvidence());
  CFS_RETURN_IF_ERROR(RequireSpace(data_, needed_bytes));
  CFS_ASSIGN_OR_RETURN(evidence_["machine"]["disk_bytes_per_second"],
                       MeasureDisk(data_, std::min<uint64_t>(needed_bytes / 8, kGiB)));
  return Ok();
}

Status Trial::Repeat(const std::function<Status()>& run) {
  for (run_ = 1; *run_ <= options_.cold_runs + options_.warm_runs; ++*run_) {
    CFS_RETURN_IF_ERROR(run());
  }
  run_.reset();
  return Ok();
}

Status Trial::Begin(const std::string& stage) {
  CFS_RETURN_IF_ERROR(EndStage());
  CFS_RETURN_IF_ERROR(is_cold() ? EmptyPageCache(data_) : SyncDisk(data_));
  if (is_cold() && options_.server_directory)
    CFS_RETURN_IF_ERROR(EmptyPageCache(*options_.server_directory));
  supervisor_.ResetPeaks();
  const char* caches =
      is_cold() && (!options_.bucket || options_.server_directory) ? "cold" : "warm";
  evidence_["stages"].push_back({{"stage", stage}, {"caches", caches}});
  if (run_) this->stage()["run"] = *run_;
  CFS_RETURN_IF_ERROR(WriteEvidence());  // In case this process is stopped.
  return Print(run_ ? absl::StrFormat("%s, run %d, %s\n", stage, *run_, caches) : stage + "\n");
}

StatusOr<Report> Trial::RunDevice(const std::string& name, const Work& work,
                                  const std::string& limit) {
  CFS_ASSIGN_OR_RETURN(Report report, supervisor_.Run(name, work, PatienceFor(limit)));
  AddDevice(report);
  CFS_RETURN_IF_ERROR(Annotate(report.status, name));
  return report;
}

StatusOr<Report> Trial::RunAside(const std::string& name, const Work& work) {
  CFS_ASSIGN_OR_RETURN(Report report, supervisor_.Run(name, work, PatienceFor(kLongestBudget)));
  stage()["other_processes"].push_back(report.ToJson());
  CFS_RETURN_IF_ERROR(Annotate(report.status, name));
  return report;
}

Status Trial::DoAside(const std::string& name, const std::function<Status()>& work) {
  return RunAside(name, Doing(work)).status();
}

void Trial::AddDevice(const Report& report) {
  stage()["devices"].push_back(report.ToJson());
  stage()["temporary_peak_bytes"] = supervisor_.peaks().temporary_bytes;
  Judge("rss", static_cast<double>(std::max(report.sampled_rss, report.high_water)));
  Judge("heap", static_cast<double>(report.heap));
  Judge("swap", static_cast<double>(report.swap));
}

void Trial::Judge(const std::string& limit, double value, std::optional<double> target) {
  Json& judged = stage()["judged"][limit];
  if (!judged.is_null() && judged["value"] >= value) return;  // The worst of a stage counts.
  const Limit& bounds = options_.limits.at(limit);
  if (!target) target = bounds.target;
  const bool is_over = bounds.budget && value > *bounds.budget;
  judged = {{"value", value}, {"verdict", is_over ? "failed" : "passed"}};
  if (bounds.budget) judged["budget"] = *bounds.budget;
  if (target) judged.update({{"target", *target}, {"target_met", value <= *target}});
  if (is_over) {
    exceeded_.Update(Wrong(absl::StrCat(stage()["stage"].get<std::string>(), ": ", limit, " is ",
                                        value, ", over its budget of ", *bounds.budget)));
  }
}

Status Trial::EndStage() {
  if (!evidence_.contains("stages") || !stage().contains("judged")) return Ok();
  std::string line;
  for (const auto& [limit, judged] : stage()["judged"].items()) {
    if (limit == "swap") continue;
    const bool is_memory = limit.starts_with("rss") || limit.starts_with("heap");
    const auto show = [&, &numbers = judged](const char* field) {
      const double value = numbers[field];
      return is_memory ? absl::StrFormat("%.0f MiB", value / kMiB) : absl::StrFormat("%.3g", value);
    };
    absl::StrAppend(&line, "  ", limit, " ", show("value"));
    if (judged.contains("target"))
      absl::StrAppend(&line, " (", judged["target_met"] ? "within " : "MISSES ", show("target"),
                      ")");
  }
  return Print(line + "\n");
}

Status Trial::WriteEvidence() const {
  const Path path = options_.directory / "evidence.json";
  std::ofstream file(path);
  file << evidence_.dump(1, ' ', false, Json::error_handler_t::replace) << '\n';
  return file.flush() ? Ok() : Wrong("cannot write " + path.native());
}

Status Trial::Finish(Status outcome) {
  outcome.Update(EndStage());
  outcome.Update(exceeded_);
  if (evidence_.contains("stages")) evidence_["verdict"] = outcome.ok() ? "passed" : "failed";
  if (evidence_.value("is_full_run", false))
    evidence_["verdict_at_full_size"] = evidence_["verdict"];
  if (!outcome.ok()) evidence_["error"] = MessageOf(outcome);
  rusage driver{};
  getrusage(RUSAGE_SELF, &driver);
  evidence_["driver_high_water_bytes"] = driver.ru_maxrss * kKiB;
  outcome.Update(WriteEvidence());
  CFS_RETURN_IF_ERROR(outcome);
  if (!options_.keeps_data) std::filesystem::remove_all(data_);
  return Print(evidence_["is_full_run"]
                   ? "Passed.\n"
                   : "Passed, but as a reduced run: the full one was not run.\n");
}

}  // namespace cipherfs::scale
