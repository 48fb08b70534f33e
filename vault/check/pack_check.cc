#include "vault/check/pack_check.h"

#include <absl/strings/str_cat.h>

#include <cerrno>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "storage/cas/cas.h"
#include "vault/check/check_report.h"
#include "vault/check/content_check.h"
#include "vault/engine.h"
#include "vault/ledger/recorded_packs.h"
#include "vault/partial/keeper.h"
#include "vault/sync/synchronizer.h"

namespace cipherfs {
namespace {

class PackCheck {
 public:
  PackCheck(Engine& engine, ContentCheck& contents, CheckReport& report)
      : engine_(engine), contents_(contents), report_(report) {}

  Status Run() {
    constexpr size_t kBatchPacks = 16;
    std::vector<pb::Record> batch;
    CFS_RETURN_IF_ERROR(ForEachPack(engine_.ledger().catalog(), [&](const pb::Record& record) {
      batch.push_back(record);
      return batch.size() == kBatchPacks ? CheckBatch(std::exchange(batch, {})) : Ok();
    }));
    return CheckBatch(batch);
  }

 private:
  // On any thread.
  Status Inspect(const Digest& pack, uint64_t size) const {
    if (engine_.contents().units().large().Find(pack)) return Ok();  // Still being written.
    CFS_ASSIGN_OR_RETURN(const uint64_t found,
                         engine_.packs().Inspect({.digest = pack}, report_.options().read_data));
    if (found == size) return Ok();
    return Damage(absl::StrCat("it has ", found, " bytes instead of ", size));
  }

  Status CheckBatch(const std::vector<pb::Record>& locators) {
    std::vector<Status> verdicts;
    verdicts.reserve(locators.size());  // The jobs hold references.
    for (const pb::Record& locator : locators) {
      const PackSummary pack = PackSummary::Of(locator);
      report_.CountBytes(pack.bytes);
      hashers_.Submit([this, &verdict = verdicts.emplace_back(), pack] {
        verdict = Inspect(pack.id, pack.bytes);
      });
    }
    hashers_.Drain();
    for (size_t i = 0; i < locators.size(); ++i) {
      ++report_.summary().packs;
      CFS_RETURN_IF_ERROR(verdicts[i].ok() ? ReportIfInNoStore(locators[i], /*is_held=*/true)
                                           : JudgePack(locators[i], verdicts[i]));
    }
    return report_.ShowProgress();
  }

  // Whether a store or another device is to be expected to have a pack that is not here.
  bool MayBeElsewhere(const pb::Record& locator) const {
    if (!engine_.is_shared()) return false;
    if (engine_.keeper().is_partial() || engine_.synchronizer().HasPublished(locator.id().time()))
      return true;
    const StatusOr<std::optional<std::string>> found =
        engine_.ledger().Read([&](Tree& tree) { return tree.DeviceNameOf(locator.id().log()); });
    const std::optional<std::string> writer = found.value_or(std::nullopt);
    return writer && *writer != engine_.directory().device_name();
  }

  // Goes by the latest sync.
  Status ReportIfInNoStore(const pb::Record& locator, bool is_held) {
    const PackSummary pack = PackSummary::Of(locator);
    if (!engine_.synchronizer().risks().IsInNoStore(pack.id)) return Ok();
    if (!is_held) contents_.Distrust(pack.id);
    return report_.Add(
        {.description =
             "pack " + pack.id.Hex() +
             (is_held ? " is on this device only"
                      : " is neither here nor in a store or Full peer") +
             "; if another device has it, run 'cipherfs sync' there, and if a store has archived "
             "it, restore it; if no file is reported, 'cipherfs gc' drops it"});
  }

  Status JudgePack(const pb::Record& locator, const Status& verdict) {
    const Digest pack = PackSummary::Of(locator).id;
    if (SystemErrorOf(verdict) == ENOENT && MayBeElsewhere(locator)) {
      ++report_.summary().absent_packs;
      return ReportIfInNoStore(locator, /*is_held=*/false);
    }
    if (!IsFinding(verdict)) return verdict;
    Problem problem{.description = absl::StrCat("pack ", pack.Hex(), ": ", verdict.message())};
    if (report_.options().repair) {
      CFS_ASSIGN_OR_RETURN(problem.repaired, engine_.synchronizer().Refetch(pack));
    }
    if (problem.repaired) {
      problem.description += "; fetched it again";
    } else {
      contents_.Distrust(pack);
    }
    return report_.Add(problem);
  }

  Engine& engine_;
  ContentCheck& contents_;
  CheckReport& report_;
  WorkerPool hashers_{engine_.worker_threads()};
};

}  // namespace

Status CheckPacks(Engine& engine, ContentCheck& contents, CheckReport& report) {
  report.ExpectBytes(engine.ledger().Read([](Tree& tree) { return tree.totals().stored_bytes(); }));
  return PackCheck(engine, contents, report).Run();
}

}  // namespace cipherfs
