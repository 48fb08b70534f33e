#include "vault/maintenance/history_sweep.h"

#include <optional>
#include <utility>

#include "vault/engine.h"
#include "vault/history/path_walk.h"

namespace cipherfs {

Status HistorySweep::Run(Engine& engine, std::string_view key, pb::Retirement reason,
                         const ProgressSink& progress) {
  constexpr size_t kStepsPerTurn = 128;
  constexpr size_t kVersionsPerRecord = 512;
  CFS_ASSIGN_OR_RETURN(
      PathWalk walk, engine.ledger().Read([&](Tree& tree) { return PathWalk::OfKey(tree, key); }));
  std::optional<PastName> name;
  VersionCursor cursor{.part = VersionCursor::Part::kEnd};
  RetireList picked;
  uint64_t paths = 0;
  bool done = false;

  const auto take_turn = [&](Tree& tree) -> Status {
    for (size_t steps = 0; steps < kStepsPerTurn; ++steps) {
      CFS_ASSIGN_OR_RETURN(const bool was_pending, RunPendingStep(tree, picked));
      if (was_pending && picked.size() >= kVersionsPerRecord) break;
      if (was_pending) continue;
      if (cursor.part == VersionCursor::Part::kEnd) {
        CFS_ASSIGN_OR_RETURN(name, walk.Next(tree));
        done = !name;
        if (done) break;
        ++paths;
        cursor = {};
        CFS_RETURN_IF_ERROR(BeginPath(tree, walk.key(), *name, picked));
      }
      CFS_ASSIGN_OR_RETURN(
          const PathVersions next,
          ReadPathVersions(tree, *name, Earlier::kOfAllFiles, kStepsPerTurn, cursor));
      CFS_RETURN_IF_ERROR(Judge(tree, *name, next, picked));
      steps += std::max(next.versions.size(), next.tenancies.size());
    }
    return Ok();
  };

  while (!done) {
    CFS_RETURN_IF_ERROR(engine.ledger().catalog().ReadInTurn(take_turn));
    CFS_RETURN_IF_ERROR(EndTurn(done));
    CFS_RETURN_IF_ERROR(progress(paths, 0));
    if (picked.size() < (done ? 1 : kVersionsPerRecord)) continue;
    const RetireList batch = std::exchange(picked, {});
    if (reason == pb::KEPT) continue;
    CFS_RETURN_IF_ERROR(engine.Write(0, [&](Transaction& transaction) {
      batch.AddTo(transaction, reason);
      return transaction.Commit();
    }));
  }
  return reason == pb::KEPT ? Ok() : engine.ledger().Sync();
}

}  // namespace cipherfs
