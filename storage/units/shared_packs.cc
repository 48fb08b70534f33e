#include "storage/units/shared_packs.h"

#include <algorithm>
#include <cstring>

#include "storage/cas/cas.h"

namespace cipherfs {
namespace {

constexpr size_t kMaxClosedPacks = 2;
// Pages are few, so their open pack lingers, and must not take much of the budget.
constexpr size_t kMaxPagePackBytes = kMiB;

}  // namespace

Status SharedPacks::Add(const Digest& id, std::string_view sealed, UnitKind kind) {
  while (true) {
    {
      const MutexLock lock(mutex_);
      if (CountClosed() <= kMaxClosedPacks) {
        if (!Append(id, sealed, kind)) return Ok();
        break;
      }
    }
    CFS_RETURN_IF_ERROR(WaitForBacklog(kMaxClosedPacks));
  }
  WriteDuePacks();
  return Ok();
}

void SharedPacks::Restore(std::string_view sealed, UnitKind kind) {
  const Digest id = Sha256::Of(sealed);
  if (Find(id)) return;
  if (!catalog_.Locate(id).value_or(UnitLocations()).empty()) return;
  {
    const MutexLock lock(mutex_);
    Append(id, sealed, kind);
  }
  WriteDuePacks();
}

size_t SharedPacks::CountClosed() const {
  return static_cast<size_t>(
      std::ranges::count_if(packs_, [](const auto& pack) { return pack->state != State::kOpen; }));
}

bool SharedPacks::Append(const Digest& id, std::string_view sealed, UnitKind kind) {
  const size_t max_bytes = kind == UnitKind::kContent ? kMaxPackBytes : kMaxPagePackBytes;
  auto open = std::ranges::find_if(
      packs_, [&](const auto& pack) { return pack->state == State::kOpen && pack->kind == kind; });
  bool due = open != packs_.end() && (*open)->size + sealed.size() > max_bytes;
  if (due) (*open)->state = State::kDue;
  if (due || open == packs_.end()) {
    open = packs_.insert(packs_.end(),
                         std::make_shared<Pack>(Pack{kind, memory_.TakeRegardless(max_bytes)}));
  }
  Pack& pack = **open;
  char* copy = pack.buffer.data() + pack.size;
  sealed.copy(copy, sealed.size());
  pack.size += sealed.size();
  pack.units.push_back({.id = id, .sealed_size = static_cast<uint32_t>(sealed.size())});
  pack.contents.emplace(id, std::string_view(copy, sealed.size()));
  if (pack.size >= kTargetPackBytes || pack.units.size() == kMaxUnitsPerPack) {
    pack.state = State::kDue;
    due = true;
  }
  return due;
}

std::optional<SharedBytes> SharedPacks::Find(const Digest& id) {
  const MutexLock lock(mutex_);
  for (const auto& pack : packs_) {
    if (const auto found = pack->contents.find(id); found != pack->contents.end()) {
      return SharedBytes{.bytes = found->second, .owner = pack};
    }
  }
  return std::nullopt;
}

Status SharedPacks::Flush() {
  {
    const MutexLock lock(mutex_);
    for (const auto& pack : packs_) {
      if (pack->state == State::kOpen) pack->state = State::kDue;
    }
  }
  return WaitForBacklog(0);
}

Status SharedPacks::WaitForBacklog(size_t at_most) {
  {
    const MutexLock lock(mutex_);
    for (const auto& pack : packs_) {
      if (pack->state == State::kFailed) pack->state = State::kDue;
    }
  }
  WriteDuePacks();
  const MutexLock lock(mutex_);
  while (CountClosed() > at_most) {
    const bool hopeful = std::ranges::any_of(packs_, [](const auto& pack) {
      return pack->state == State::kDue || pack->state == State::kWriting;
    });
    if (!hopeful) return last_failure_;
    written_.Wait(mutex_);
  }
  return Ok();
}

void SharedPacks::WriteDuePacks() {
  std::vector<std::shared_ptr<Pack>> due;
  {
    const MutexLock lock(mutex_);
    for (const auto& pack : packs_) {
      if (pack->state != State::kDue) continue;
      pack->state = State::kWriting;
      due.push_back(pack);
    }
  }
  for (auto& pack : due) writers_.Submit([this, pack = std::move(pack)] { Write(pack); });
}

void SharedPacks::Write(const std::shared_ptr<Pack>& pack) {
  const StatusOr<Digest> id = cas_.Put({pack->buffer.data(), pack->size});
  const Status status = id.ok() ? catalog_.RecordPack(*id, pack->units, pack->kind) : id.status();
  const MutexLock lock(mutex_);
  if (status.ok()) {
    std::erase(packs_, pack);
  } else {
    pack->state = State::kFailed;
    last_failure_ = status;
  }
  written_.NotifyAll();
}

std::vector<SharedPacks::Run> SharedPacks::TakeForJournal(uint64_t file, bool move_older) {
  std::vector<Run> runs;
  const MutexLock lock(mutex_);
  for (const auto& pack : packs_) {
    if (pack->journaled_units == 0 || (move_older && pack->first_journal_file < file)) {
      pack->first_journal_file = file;
      pack->journaled_units = 0;
      pack->journaled_bytes = 0;
    }
    if (pack->journaled_units == pack->units.size()) continue;
    Run& run = runs.emplace_back();
    run.kind = pack->kind;
    run.sealed = {
        .bytes = std::string_view(pack->buffer.data(), pack->size).substr(pack->journaled_bytes),
        .owner = pack};
    for (; pack->journaled_units < pack->units.size(); ++pack->journaled_units) {
      run.unit_sizes.push_back(pack->units[pack->journaled_units].sealed_size);
    }
    pack->journaled_bytes = pack->size;
  }
  return runs;
}

size_t SharedPacks::pending_bytes() {
  const MutexLock lock(mutex_);
  size_t bytes = 0;
  for (const auto& pack : packs_) bytes += pack->size;
  return bytes;
}

std::vector<PackedUnit> SharedPacks::PendingUnits() {
  std::vector<PackedUnit> units;
  const MutexLock lock(mutex_);
  for (const auto& pack : packs_) units.append_range(pack->units);
  return units;
}

}  // namespace cipherfs
