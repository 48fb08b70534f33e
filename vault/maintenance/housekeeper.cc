#include "vault/maintenance/housekeeper.h"

#include <algorithm>
#include <cerrno>
#include <chrono>

#include "storage/base/log.h"
#include "vault/engine.h"
#include "vault/maintenance/collect.h"
#include "vault/maintenance/retire.h"
#include "vault/members/membership.h"

namespace cipherfs {

Status Housekeeper::Start(bool in_background) {
  works_inline_ = !in_background;
  ticker_.Arm();
  return in_background ? ticker_.Start(std::chrono::seconds(1), [this] { return Work(); }) : Ok();
}

void Housekeeper::NoteActivity() {
  if (works_inline_) Work();
  ticker_.Arm();
}

void Housekeeper::Stop() {
  stopping_ = true;
  ticker_.Stop();
}

bool Housekeeper::Work() {
  const StatusOr<Retention> retention = GetStandingRetention(engine_);
  if (!retention.ok() || !retention->retires_anything() ||
      !engine_.directory().membership()->HasRole(Role::kAdmin))
    return false;
  const ProgressSink unless_stopping = [this](uint64_t, uint64_t) {
    return stopping_ ? absl::CancelledError() : Ok();
  };
  bool was_patient = false;
  const bool must_retire = DoIfDue(retiring_, [&] {
    const StatusOr<Retired> retired = Retire(
        engine_, *retention, {.patience = std::chrono::minutes(1), .progress = unless_stopping});
    was_patient = retired.ok() && retired->was_patient;
    return PosixErrorOf(retired.status()) == ENOENT ? Ok() : retired.status();
  });
  if (was_patient) retiring_.last_record_count.reset();
  const bool must_collect = DoIfDue(collecting_, [&]() -> Status {
    // While a device holds one back, more would only add replacements.
    CFS_ASSIGN_OR_RETURN(const PendingCollection pending, FindPendingCollection(engine_));
    return pending.awaited_devices.empty()
               ? Collect(engine_, {.progress = unless_stopping}).status()
               : Ok();
  });
  return must_retire || was_patient || must_collect;
}

bool Housekeeper::DoIfDue(Chore& chore, absl::FunctionRef<Status()> work) {
  constexpr int64_t kRestPerWork = 100;
  const uint64_t record_count = engine_.ledger().catalog().applied_record_count();
  const int64_t start = engine_.clock().MonotonicNanos();
  if (chore.last_record_count == record_count || stopping_) return false;
  if (start < chore.rests_until) return true;

  const Status status = work();
  if (!status.ok() && !stopping_) {
    LogWarning("the standing policy was not applied: " + std::string(MessageOf(status)));
  }
  const int64_t end = engine_.clock().MonotonicNanos();
  chore.last_record_count = record_count;
  chore.rests_until = end + std::max(chore.min_rest_nanos, kRestPerWork * (end - start));
  return false;
}

}  // namespace cipherfs
