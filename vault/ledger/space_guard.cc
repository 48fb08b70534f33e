#include "vault/ledger/space_guard.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <string>

#include "storage/crypto/random.h"
#include "vault/layout.h"

namespace cipherfs {
namespace {

constexpr uint64_t kMaxAllowanceBytes = 4 * kMiB;
constexpr int64_t kAllowanceNanos = 10'000'000;

uint64_t MarginOf(const DiskSpace& space) {
  return std::clamp<uint64_t>(space.total_bytes / 8, 2 * kMiB, 128 * kMiB);
}

uint64_t ReserveOf(const DiskSpace& space) {
  return std::min<uint64_t>(MarginOf(space), 16 * kMiB);
}

// Random bytes are written where fallocate sets nothing aside, since ZFS compresses zeros away.
Status FillReserve(const File& file, uint64_t size) {
  CFS_RETURN_IF_ERROR(file.Allocate(size));
  if (file.IsAllocated(size)) return Ok();
  std::string chunk(kMiB, '\0');
  // The first chunk comes last, as IsReserveFilled reads that.
  for (uint64_t offset = RoundUp(size, kMiB); offset > 0; offset -= kMiB) {
    SystemRandom().Fill(chunk);
    CFS_RETURN_IF_ERROR(file.WriteAt(offset - kMiB, chunk));
  }
  return file.SyncData();
}

bool IsReserveFilled(const File& file) {
  std::array<char, sizeof(uint64_t)> start{};
  return file.IsAllocated(1) ||
         (file.ReadAt(0, start).ok() && LoadBigEndian<uint64_t>(start.data()) != 0);
}

}  // namespace

bool IsDiskFull(const Status& status) {
  return !status.ok() && (SystemErrorOf(status) == ENOSPC || SystemErrorOf(status) == EDQUOT);
}

StatusOr<DiskSpace> SpaceGuard::Space() {
  // In this order, data that reaches the disk in between is counted twice and not missed.
  const uint64_t unwritten = unwritten_bytes_();
  CFS_ASSIGN_OR_RETURN(DiskSpace space, vault_.Space());
  space.available_bytes -= std::min(space.available_bytes, MarginOf(space) + unwritten);
  space.free_bytes -= std::min(space.free_bytes, unwritten);
  return space;
}

Status SpaceGuard::Admit(uint64_t bytes) {
  const int64_t now = clock_.MonotonicNanos();
  const MutexLock lock(mutex_);
  if (bytes > allowance_ || now - looked_at_ > kAllowanceNanos) {
    CFS_ASSIGN_OR_RETURN(DiskSpace space, Space());
    if (space.total_bytes == 0) return Ok();  // This file system does not say.
    if (!has_reserve_ && space.available_bytes > ReserveOf(space)) {
      MakeReserve(space);
      CFS_ASSIGN_OR_RETURN(space, Space());
    }
    looked_at_ = now;
    // Half, because a small unit is written twice: to the journal and to its pack.
    allowance_ = std::min(space.available_bytes / 2, std::max(kMaxAllowanceBytes, bytes));
    if (bytes > allowance_) {
      return SystemError(
          ENOSPC, "writing to " + vault_.path() + " ('retire' and 'gc' free what history takes)");
    }
  }
  allowance_ -= bytes;
  return Ok();
}

Status SpaceGuard::MakeRoomToFree(uint64_t bytes) {
  return WithReserve([&]() -> Status {
    CFS_ASSIGN_OR_RETURN(const DiskSpace space, vault_.Space());
    if (space.total_bytes == 0 || space.available_bytes >= bytes + (MarginOf(space) / 8))
      return Ok();
    return SystemError(ENOSPC, "repacking in " + vault_.path());
  });
}

void SpaceGuard::MakeReserve(const DiskSpace& space) {
  if (const StatusOr<File> existing = vault_.OpenFile(layout::kReserve); existing.ok()) {
    has_reserve_ = IsReserveFilled(*existing);
    if (has_reserve_) return;
    vault_.Remove(layout::kReserve).IgnoreError();
  }
  const StatusOr<File> file = vault_.CreateFile(layout::kReserve);
  has_reserve_ = file.ok() ? FillReserve(*file, ReserveOf(space)).ok()
                           : SystemErrorOf(file.status()) == EEXIST;
  if (file.ok() && !has_reserve_) vault_.Remove(layout::kReserve).IgnoreError();
}

Status SpaceGuard::WithReserve(const AnchoredDirectory& vault, absl::FunctionRef<Status()> write) {
  Status status = write();
  if (!IsDiskFull(status)) return status;
  // Another thread may have given it up just now, so try again even if it is gone.
  vault.Remove(layout::kReserve).IgnoreError();
  return write();
}

Status SpaceGuard::WithReserve(absl::FunctionRef<Status()> write) {
  return WithReserve(vault_, [&] {
    Status status = write();
    if (IsDiskFull(status)) {
      const MutexLock lock(mutex_);
      has_reserve_ = false;
      allowance_ = 0;
    }
    return status;
  });
}

}  // namespace cipherfs
