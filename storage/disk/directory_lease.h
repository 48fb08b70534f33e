#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "storage/disk/anchored_directory.h"
#include "storage/disk/file.h"

namespace cipherfs {

struct LeaseTiming {
  // A holder that is writing changes its lease file this often. An idle one never does.
  std::chrono::milliseconds renewal_interval{500};
  // A lease file that does not change for this long belongs to a holder that has saved everything.
  std::chrono::milliseconds observation_time{3000};
  // After a takeover: for the old holder's calls in progress to end and its cached lookups to
  // expire.
  std::chrono::milliseconds drain_time{1500};
};

// The right to write to a directory that other hosts may reach, held as a file in it:
//
//   lease-(local|remote)-HOST-INODE-ID
//
// A lease is refused while another's holder is known to run: by its lock, if the file system
// forwards locks, by an abstract socket of that name on the same host, or by its renewals. Any
// other lease file is removed, so that a crash locks nobody out. Its holder may only have been
// idle, so each holder must write through a FencedDisk. Survives fork. Thread-safe.
class DirectoryLease {
 public:
  // The caller must hold the directory's flock. `id` is random. Fails with kInUse if refused.
  static StatusOr<std::unique_ptr<DirectoryLease>> Acquire(const AnchoredDirectory& directory,
                                                           uint64_t id,
                                                           const LeaseTiming& timing = {});
  DirectoryLease(const DirectoryLease&) = delete;
  DirectoryLease& operator=(const DirectoryLease&) = delete;
  // Removes the lease file, unless a forked process shares the lease.
  ~DirectoryLease();

  // Fails with ESTALE, from then on, if the lease file is gone. Also renews the lease when due.
  Status Verify();
  // Verify, but with no I/O between renewals. Call it before accepting a write.
  Status RenewIfDue();

 private:
  enum class HolderState : uint8_t { kRunning, kGone, kUnknown };

  DirectoryLease(AnchoredDirectory directory, uint64_t id, const LeaseTiming& timing);

  Status RemoveOtherLeases();
  HolderState GetHolderState(const std::string& name) const;
  // Fails if one of these lease files changes within the observation time.
  Status RequireNoRenewal(const std::vector<std::string>& names);
  bool IsLocked(const std::string& name) const;
  Status InUseError(std::string_view name) const;
  bool IsRenewalDue() const;

  const AnchoredDirectory directory_;
  const AccessInfo access_;
  const LeaseTiming timing_;
  const std::string name_;
  File file_;
  File socket_;
  std::atomic<std::chrono::steady_clock::time_point> next_renewal_;
  std::atomic<uint64_t> renewal_count_ = 0;
  std::atomic<bool> is_lost_ = false;
};

}  // namespace cipherfs
