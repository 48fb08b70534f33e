#include "storage/units/range_cache.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "storage/cas/cas.h"

namespace cipherfs {
namespace {

using IfMissing = AnchoredDirectory::IfMissing;

uint64_t OnDisk(uint64_t size) { return RoundUp(size, 4 * kKiB); }

}  // namespace

std::string RangeCache::NameOf(const Place& place, const Run& run) const {
  std::string name = absl::StrCat(place.first, "-", place.second, "-", run.size, "-", run.number);
  if (const auto found = unverified_.find(place.first); found != unverified_.end())
    absl::StrAppend(&name, "-", found->second.Hex());
  return name;
}

void RangeCache::Load() {
  if (std::exchange(is_loaded_, true)) return;
  StatusOr<AnchoredDirectory> found = parent_.Child(name_, IfMissing::kFail);
  if (!found.ok()) return;
  directory_ = *std::move(found);
  for (const std::string& name : directory_->List().value_or(std::vector<std::string>())) {
    const std::vector<absl::string_view> parts = absl::StrSplit(name, '-');
    Place place;
    Run run;
    const std::optional<Digest> unverified =
        parts.size() == 5 ? Digest::From(FromHex(std::string(parts[4])).value_or(""))
                          : std::nullopt;
    if ((parts.size() != 4 && !unverified) || !absl::SimpleAtoi(parts[0], &place.first) ||
        !absl::SimpleAtoi(parts[1], &place.second) || !absl::SimpleAtoi(parts[2], &run.size) ||
        !absl::SimpleAtoi(parts[3], &run.number) || std::max(place.second, run.size) > UINT32_MAX ||
        run.number > INT64_MAX || run.size == 0 || by_last_use_.contains(run.number)) {
      directory_->Remove(name).IgnoreError();
      continue;
    }
    last_number_ = std::max(last_number_, run.number);
    run.last_use = run.number;
    if (unverified_.contains(place.first)) {
      directory_->Remove(name).IgnoreError();  // A crash left it beside the whole pack.
      continue;
    }
    bytes_ += OnDisk(run.size);
    if (unverified) EraseOverlapping({place.first, 0}, UINT32_MAX);
    Insert(place, run);
    if (unverified) unverified_.emplace(place.first, *unverified);
  }
  ShrinkTo(limit_bytes_);
}

void RangeCache::SetLimit(uint64_t bytes) {
  const MutexLock lock(mutex_);
  limit_bytes_ = bytes;
  Load();
  ShrinkTo(limit_bytes_);
}

uint64_t RangeCache::bytes() {
  const MutexLock lock(mutex_);
  Load();
  return bytes_;
}

RangeCache::Runs::iterator RangeCache::Seek(const Place& place) {
  const auto next = runs_.upper_bound(place);
  if (next == runs_.begin()) return next;
  const auto& [start, run] = *std::prev(next);
  return start.first == place.first && start.second + run.size > place.second ? std::prev(next)
                                                                              : next;
}

bool RangeCache::Contains(const Digest& pack, uint64_t offset, uint64_t size) {
  const MutexLock lock(mutex_);
  Load();
  Place next(TagOf(pack.view()), offset);
  for (auto run = Seek(next); next.second < offset + size; ++run) {
    if (run == runs_.end() || run->first > next) return false;
    next.second = run->first.second + run->second.size;
  }
  return true;
}

bool RangeCache::Read(const Digest& pack, uint64_t offset, MutableBytes out) {
  while (!out.empty()) {
    const Place place(TagOf(pack.view()), offset);
    StatusOr<File> file;
    uint64_t skipped = 0;
    size_t size = 0;
    {
      const MutexLock lock(mutex_);
      Load();
      const auto found = Seek(place);
      if (found == runs_.end() || found->first > place) return false;
      auto& [start, run] = *found;
      by_last_use_.erase(std::exchange(run.last_use, ++last_number_));
      by_last_use_.emplace(run.last_use, start);
      file = directory_->OpenFile(NameOf(start, run));
      skipped = offset - start.second;
      size = std::min<uint64_t>(out.size(), run.size - skipped);
    }
    if (!file.ok() || file->ReadAt(skipped, out.first(size)).value_or(0) != size) {
      const MutexLock lock(mutex_);
      if (const auto run = Seek(place); run != runs_.end() && run->first <= place) Release(run);
      return false;
    }
    offset += size;
    out = out.subspan(size);
  }
  return true;
}

std::optional<RangeCache::Run> RangeCache::Reserve(uint64_t size) {
  Load();
  if (OnDisk(size) > limit_bytes_) return std::nullopt;
  if (!directory_) {
    StatusOr<AnchoredDirectory> made = parent_.Child(name_, IfMissing::kCreate);
    if (!made.ok()) return std::nullopt;
    directory_ = *std::move(made);
  }
  ShrinkTo(limit_bytes_ - OnDisk(size));
  if (bytes_ + OnDisk(size) > limit_bytes_) return std::nullopt;
  bytes_ += OnDisk(size);
  ++last_number_;
  return Run{size, last_number_, last_number_};
}

void RangeCache::Add(const Digest& pack, uint64_t offset, std::string_view bytes) {
  const Place place(TagOf(pack.view()), offset);
  std::optional<Run> run;
  std::optional<AnchoredDirectory> directory;
  std::string name;
  {
    const MutexLock lock(mutex_);
    Load();
    if (!unverified_.contains(place.first)) run = Reserve(bytes.size());
    if (!run) return;
    directory = directory_;
    name = NameOf(place, *run);
  }
  const StatusOr<File> file = directory->CreateFile(name);
  const bool is_written = file.ok() && file->WriteAt(0, bytes).ok();
  const MutexLock lock(mutex_);
  if (is_written && !unverified_.contains(place.first)) {
    Insert(place, *run);
  } else {
    directory->Remove(name).IgnoreError();
    bytes_ -= OnDisk(run->size);
  }
  ShrinkTo(limit_bytes_);  // It may have been lowered.
}

StatusOr<bool> RangeCache::MoveFromPacks(const Digest& pack, uint64_t size) {
  // Under the lock, so that a reader who misses the pack there finds it here.
  const MutexLock lock(mutex_);
  const Place place(TagOf(pack.view()), 0);
  const std::optional<Run> run = Reserve(size);
  if (!run) return false;
  Insert(place, *run);
  unverified_.emplace(place.first, pack);
  const std::string name = NameOf(place, *run);
  const Status moved = packs_.MoveOut({.digest = pack}, *directory_, name);
  if (!moved.ok() && !directory_->Info(name).ok()) EraseEntry(runs_.find(place));
  CFS_RETURN_IF_ERROR(moved);
  return true;
}

std::vector<Digest> RangeCache::TakeReturnedPacks() {
  const MutexLock lock(mutex_);
  return std::exchange(returned_, {});
}

void RangeCache::ReturnUnverifiedRuns(size_t count) {
  const MutexLock lock(mutex_);
  Load();
  std::vector<Place> oldest;
  for (const auto& [last_use, place] : by_last_use_) {
    if (oldest.size() == std::min(count, unverified_.size())) break;
    if (unverified_.contains(place.first)) oldest.push_back(place);
  }
  for (const Place& place : oldest) Release(runs_.find(place));
}

bool RangeCache::IsUnverified(const Digest& pack) {
  const MutexLock lock(mutex_);
  Load();
  return unverified_.contains(TagOf(pack.view()));
}

UnitTags RangeCache::ListPacks() {
  const MutexLock lock(mutex_);
  Load();
  UnitTags packs;
  for (const auto& [place, run] : runs_) packs.insert(place.first);
  return packs;
}

void RangeCache::Insert(const Place& place, Run run) {
  EraseOverlapping(place, run.size);
  by_last_use_.emplace(run.last_use, place);
  runs_.emplace(place, run);
}

RangeCache::Runs::iterator RangeCache::Erase(Runs::iterator run) {
  directory_->Remove(NameOf(run->first, run->second)).IgnoreError();
  return EraseEntry(run);
}

bool RangeCache::Release(Runs::iterator run) {
  const auto unverified = unverified_.find(run->first.first);
  if (unverified == unverified_.end()) {
    Erase(run);
    return true;
  }
  const std::string name = NameOf(run->first, run->second);
  const Status moved = packs_.MoveIn(*directory_, name, {.digest = unverified->second});
  if (!moved.ok() && SystemErrorOf(directory_->Info(name).status()) != ENOENT) return false;
  returned_.push_back(unverified->second);
  EraseEntry(run);
  return true;
}

RangeCache::Runs::iterator RangeCache::EraseEntry(Runs::iterator run) {
  unverified_.erase(run->first.first);
  bytes_ -= OnDisk(run->second.size);
  by_last_use_.erase(run->second.last_use);
  return runs_.erase(run);
}

void RangeCache::EraseOverlapping(const Place& place, uint64_t size) {
  const Place end(place.first, place.second + size);
  for (auto run = Seek(place); run != runs_.end() && run->first < end;) run = Erase(run);
}

void RangeCache::ShrinkTo(uint64_t bytes) {
  while (!runs_.empty() && (bytes_ > bytes || runs_.size() > kMaxRuns)) {
    if (!Release(runs_.find(by_last_use_.begin()->second))) return;
  }
}

uint64_t RangeCache::Forget(const Digest& pack, uint64_t offset, uint64_t size) {
  const MutexLock lock(mutex_);
  Load();
  const uint64_t before = bytes_;
  EraseOverlapping({TagOf(pack.view()), offset}, size);
  return before - bytes_;
}

uint64_t RangeCache::Shrink(uint64_t by_bytes) {
  const MutexLock lock(mutex_);
  Load();
  const uint64_t before = bytes_;
  for (auto next = by_last_use_.begin();
       next != by_last_use_.end() && before - bytes_ < by_bytes;) {
    const auto [last_use, place] = *next;
    if (!unverified_.contains(place.first)) Erase(runs_.find(place));
    next = by_last_use_.upper_bound(last_use);
  }
  return before - bytes_;
}

}  // namespace cipherfs
