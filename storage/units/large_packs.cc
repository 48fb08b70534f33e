#include "storage/units/large_packs.h"

#include <utility>

#include "storage/cas/cas.h"

namespace cipherfs {

Status LargePacks::Add(const Digest& id, SharedBytes sealed) {
  const std::string_view bytes = sealed.bytes;
  CFS_ASSIGN_OR_RETURN(StagedLeaf staged, cas_.Stage({.digest = id}, bytes.size()));
  const PackedUnit unit{.id = id, .sealed_size = static_cast<uint32_t>(bytes.size())};
  if (!staged.IsAllocated()) {
    // A write that fails after its record would stop all writing.
    CFS_RETURN_IF_ERROR(cas_.Publish(std::move(staged), bytes));
    return catalog_.RecordPack(id, {unit}, UnitKind::kContent);
  }
  uint64_t ticket = 0;
  {
    const MutexLock lock(mutex_);
    CFS_RETURN_IF_ERROR(failure_);
    ticket = next_ticket_++;
    pending_.emplace(ticket, Pending{.id = id, .sealed = std::move(sealed)});
  }
  if (Status recorded = catalog_.RecordPack(id, {unit}, UnitKind::kContent); !recorded.ok()) {
    Finish(ticket, Ok());  // Nothing names it, so nothing is lost.
    return recorded;
  }
  writers_.Submit([this, ticket, bytes, staged = std::move(staged)]() mutable {
    Finish(ticket, cas_.Publish(std::move(staged), bytes));
  });
  return Ok();
}

void LargePacks::Finish(uint64_t ticket, const Status& status) {
  const MutexLock lock(mutex_);
  pending_.erase(ticket);
  failure_.Update(status);
  finished_.NotifyAll();
}

std::optional<SharedBytes> LargePacks::Find(const Digest& id) {
  const MutexLock lock(mutex_);
  for (const auto& [ticket, pack] : pending_) {
    if (pack.id == id) return pack.sealed;
  }
  return std::nullopt;
}

Status LargePacks::WaitDurable() {
  const MutexLock lock(mutex_);
  const uint64_t end = next_ticket_;
  while (!pending_.empty() && pending_.begin()->first < end) finished_.Wait(mutex_);
  return failure_;
}

}  // namespace cipherfs
