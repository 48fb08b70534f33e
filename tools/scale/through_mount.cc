#include <map>

#include "tools/daemon/daemon.h"
#include "tools/daemon/stop_watcher.h"
#include "tools/scale/device.h"
#include "tools/scale/mount_loads.h"
#include "tools/scale/trials.h"
#include "tools/system/mount_table.h"
#include "vault/config.h"
#include "vault/sync/sync.h"

namespace cipherfs::scale {
namespace {

namespace fs = std::filesystem;

class MountTrial {
 public:
  MountTrial(Trial& trial, uint64_t files) : trial_(trial), files_(files) {}

  Status Run() {
    fs::create_directory(mount_);
    CFS_RETURN_IF_ERROR(WorkOnTree(files_ / 10));
    CFS_RETURN_IF_ERROR(WorkOnTree(files_));
    CFS_RETURN_IF_ERROR(WorkOnOddShapes());
    CFS_RETURN_IF_ERROR(WorkAtOnce());
    return WriteWhileThrottled(files_ * 3 / 10);
  }

 private:
  Status NewVault() {
    CFS_RETURN_IF_ERROR(trial_.Begin("new vault"));
    trial_.ClearData();
    return trial_.DoAside("init", [&] { return CreateDevice(vault_); });
  }

  Status Serve() const {
    BlockStopSignals();
    CFS_ASSIGN_OR_RETURN(MountPoint point, MountPoint::Check(mount_, vault_));
    CFS_ASSIGN_OR_RETURN(auto unlocked, UnlockedVault::Unlock(vault_.native(), SharedPassword()));
    const DaemonOptions options{.mount = {.directory = point.path(), .source = vault_}};
    return ServeVault(std::move(unlocked), std::move(point), options, [] {});
  }

  std::optional<MountEntry> FindMount() const { return FindMountAt(mount_).value_or(std::nullopt); }

  // Runs a load on a new mount, so that the kernel has cached nothing. Returns the seconds until
  // the daemon has saved everything and gone.
  StatusOr<double> Time(const std::string& stage, const std::function<Status()>& load) {
    CFS_RETURN_IF_ERROR(trial_.Begin(stage));
    Supervisor& supervisor = trial_.supervisor();
    // Killing the daemon at the limit also ends whatever waits for it.
    CFS_ASSIGN_OR_RETURN(
        const pid_t daemon,
        supervisor.Start("daemon", Doing([&] { return Serve(); }), trial_.BudgetOf("mount_load")));
    supervisor.Watch(daemon, [&] { return FindMount().has_value(); });
    const Stopwatch watch;
    const std::optional<MountEntry> mount = FindMount();
    Status status = mount ? trial_.DoAside("load", load) : Ok();
    if (mount) status.Update(Unmount(*mount, IfBusy::kDetach));
    const Report report = supervisor.Await(daemon);
    const double seconds = watch.seconds();
    trial_.AddDevice(report);
    CFS_RETURN_IF_ERROR(Annotate(report.status, "daemon"));
    CFS_RETURN_IF_ERROR(status);
    trial_.Judge("mount_load", seconds);
    return seconds;
  }

  Status TimePerFile(const std::string& action, uint64_t files,
                     const std::function<Status()>& load) {
    CFS_ASSIGN_OR_RETURN(const double seconds,
                         Time(absl::StrCat(action, " ", files, " files"), load));
    const double each = seconds / static_cast<double>(files);
    trial_.stage()["seconds_per_file"] = each;
    const auto [tenth, is_first] = tenth_seconds_.try_emplace(action, each);
    if (!is_first) trial_.Judge("growth_per_file", each / tenth->second);
    return Ok();
  }

  Status WorkOnTree(uint64_t files) {
    const Path renamed = mount_ / "renamed";
    CFS_RETURN_IF_ERROR(NewVault());
    CFS_RETURN_IF_ERROR(
        TimePerFile("create", files, [&] { return CreateFiles(top_, files, 1000); }));
    CFS_RETURN_IF_ERROR(Time(absl::StrCat("rename the top of ", files, " files"), [&] {
                          fs::rename(top_, renamed);
                          return Ok();
                        }).status());
    CFS_RETURN_IF_ERROR(TimePerFile("find", files, [&] { return FindFiles(renamed, files); }));
    return TimePerFile("remove", files, [&] { return RemoveTree(renamed); });
  }

  Status WorkOnOddShapes() {
    constexpr uint64_t kDepth = 1000;
    const uint64_t wide = files_ / 2;
    const std::string entries = absl::StrCat(" ", wide, " entries in one directory");
    CFS_RETURN_IF_ERROR(NewVault());
    return TimeEach({{"create" + entries, [&] { return CreateFiles(top_, wide, wide); }},
                     {"find" + entries, [&] { return FindFiles(top_, wide); }},
                     {"remove" + entries, [&] { return RemoveTree(top_); }},
                     {"create a path 1000 deep", [&] { return CreateDeepFile(top_, kDepth); }},
                     {"read a path 1000 deep", [&] { return ReadDeepFile(top_, kDepth); }},
                     {"remove a path 1000 deep", [&] { return RemoveTree(top_); }}});
  }

  Status WorkAtOnce() {
    const Path large = mount_ / "large";
    CFS_RETURN_IF_ERROR(NewVault());
    return TimeEach(
        {{"64 writers", [&] { return WriteAtOnce(top_, 64, files_ * 64); }},
         {"64 readers", [&] { return ReadRandomlyAtOnce(top_, 64, files_ * 64); }},
         {"8 writers of large files", [&] { return WriteAtOnce(large, 8, files_ * 512); }},
         {"8 random readers of large files",
          [&] { return ReadRandomlyAtOnce(large, 8, files_ * 512); }}});
  }

  Status WriteWhileThrottled(uint64_t files) {
    const StoreUrl store{.path = trial_.data() / "store"};
    CFS_RETURN_IF_ERROR(NewVault());
    const Work add_store = DoingOnDevice(vault_, {}, [&](Vault& vault) -> Status {
      CFS_RETURN_IF_ERROR(AddStore(vault, store));
      return SetConfig(vault, "bandwidth_limit", "1MB/s");
    });
    CFS_RETURN_IF_ERROR(trial_.RunAside("add a store", add_store).status());
    CFS_RETURN_IF_ERROR(
        Time(absl::StrCat("create ", files, " files beside a store at 1 MB/s"), [&] {
          return CreateFiles(top_, files, 1000);
        }).status());
    trial_.stage()["store_ciphertext_bytes"] = CountBytes(store.path);
    return Time("find those", [&] { return FindFiles(top_, files); }).status();
  }

  Status TimeEach(const std::vector<std::pair<std::string, std::function<Status()>>>& loads) {
    for (const auto& [stage, load] : loads) CFS_RETURN_IF_ERROR(Time(stage, load).status());
    return Ok();
  }

  Trial& trial_;
  const uint64_t files_;
  const Path vault_ = trial_.data() / "vault";
  // Outside the data, which is searched for temporary files.
  const Path mount_ = trial_.options().directory / "mount";
  const Path top_ = mount_ / "top";
  std::map<std::string, double> tenth_seconds_;  // For each file, by action.
};

}  // namespace

Status TryMount(Trial& trial, uint64_t files) {
  constexpr uint64_t kBytesPerFile = 9000;  // The writers' files take the most.
  CFS_RETURN_IF_ERROR(
      trial.Prepare((files * kBytesPerFile) + (256 * kMiB), files == FixturePlan::kAllFiles));
  return trial.Repeat([&] { return MountTrial(trial, files).Run(); });
}

}  // namespace cipherfs::scale
