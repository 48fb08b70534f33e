#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "storage/stores/store_url.h"
#include "tools/scale/supervisor.h"

namespace cipherfs::scale {

// To exceed a budget fails the run. A target is only reported as met or missed.
struct Limit {
  std::optional<double> budget;
  std::optional<double> target;

  friend bool operator==(const Limit&, const Limit&) = default;
};
// By name. Times are in seconds, and memory in bytes.
std::map<std::string, Limit> DefaultLimits();

struct TrialOptions {
  Path directory;
  std::vector<std::string> command_line = {};
  std::map<std::string, Limit> limits = DefaultLimits();
  // In S3, each vault gets a prefix under this one. Without it, stores are directories.
  std::optional<StoreUrl> bucket = {};
  // Where the S3 server keeps its data. Its caches cannot be emptied without that.
  std::optional<Path> server_directory = {};
  int cold_runs = 3;
  int warm_runs = 3;
  bool keeps_data = false;
};

// Runs stages, judges them and writes the evidence.
class Trial {
 public:
  static constexpr const char* kLongestBudget = "index_and_content";

  static bool HasUsed(const Path& directory);
  static Path DataIn(const Path& directory) { return directory / "data"; }

  explicit Trial(TrialOptions options);

  const TrialOptions& options() const { return options_; }
  // Holds all but the evidence, and goes if the trial passes.
  const Path& data() const { return data_; }
  void ClearData() const;
  Json& evidence() { return evidence_; }
  Supervisor& supervisor() { return supervisor_; }
  // In S3 it lies under a random name of this directory's, so that it holds nobody else's objects.
  StoreUrl StoreNamed(const std::string& name) const;
  double BudgetOf(const std::string& limit) const;
  // When to give up on a process that this budget covers.
  double PatienceFor(const std::string& limit) const;
  bool is_cold() const { return run_ && *run_ <= options_.cold_runs; }

  // Checks for the space, and notes the speed of the disk. `is_whole` says that no size or stage is
  // cut.
  Status Prepare(uint64_t needed_bytes, bool is_whole);
  // Calls `run` for each cold run, and then each warm one.
  Status Repeat(const std::function<Status()>& run);

  // Begins a stage, to which the calls below add. In a cold run it first empties the caches.
  Status Begin(const std::string& stage);
  // The work of a device, whose memory is judged.
  StatusOr<Report> RunDevice(const std::string& name, const Work& work,
                             const std::string& limit = kLongestBudget);
  // Other work, which is only reported.
  StatusOr<Report> RunAside(const std::string& name, const Work& work);
  // The same, for work with no result.
  Status DoAside(const std::string& name, const std::function<Status()>& work);
  void AddDevice(const Report& report);
  // `target` takes the place of the limit's own.
  void Judge(const std::string& limit, double value, std::optional<double> target = {});
  // Fails once a budget has been exceeded. The store is then kept.
  const Status& exceeded() const { return exceeded_; }
  Json& stage() { return evidence_["stages"].back(); }

  // Writes the evidence. Fails if `outcome` does, or a budget was exceeded.
  Status Finish(Status outcome);

 private:
  // Prints what was judged.
  Status EndStage();
  Status WriteEvidence() const;

  const TrialOptions options_;
  const Path data_;
  const std::string id_;
  Supervisor supervisor_;
  Json evidence_;
  std::optional<int> run_;  // From 1, during Repeat.
  Status exceeded_;
};

}  // namespace cipherfs::scale
