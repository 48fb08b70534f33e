#include "storage/disk/directory_lease.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>
#include <thread>
#include <utility>

#include "storage/base/log.h"
#include "storage/disk/walk.h"

namespace cipherfs {
namespace {

constexpr std::string_view kLeasePrefix = "lease-";

// Holds the abstract socket address for `lease_name` while the result is open.
StatusOr<File> BindLeaseSocket(const std::string& lease_name) {
  const int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (descriptor < 0) return SystemError(errno, "cannot create a socket");
  File bound(SystemDisk(), descriptor, lease_name);
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  const std::string text = "cipherfs-lease" + lease_name.substr(lease_name.rfind('-'));
  const size_t length = text.copy(&address.sun_path[1], sizeof(address.sun_path) - 1);
  if (bind(descriptor, reinterpret_cast<const sockaddr*>(&address),
           static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length)) != 0) {
    return SystemError(errno, "cannot bind a socket");
  }
  return bound;
}

bool IsLeaseSocketBound(const std::string& lease_name) {
  return SystemErrorOf(BindLeaseSocket(lease_name).status()) == EADDRINUSE;
}

// Empty if the file cannot be read. It is opened each time, which makes NFS and FUSE drop its
// pages.
std::string ReadRenewalCount(const AnchoredDirectory& directory, const std::string& lease_name) {
  const StatusOr<File> file = directory.OpenFile(lease_name);
  std::string count(sizeof(uint64_t), '\0');
  count.resize(file.ok() ? file->ReadAt(0, count).value_or(0) : 0);
  return count;
}

}  // namespace

StatusOr<std::unique_ptr<DirectoryLease>> DirectoryLease::Acquire(
    const AnchoredDirectory& directory, uint64_t id, const LeaseTiming& timing) {
  std::unique_ptr<DirectoryLease> lease(new DirectoryLease(directory, id, timing));
  // Before the listing, so that of two hosts that do this at once at least one sees the other.
  CFS_ASSIGN_OR_RETURN(lease->file_, directory.CreateFile(lease->name_));
  lease->file_.disk().TryRecordLock(lease->file_.descriptor());
  CFS_RETURN_IF_ERROR(lease->RemoveOtherLeases());
  return lease;
}

DirectoryLease::DirectoryLease(AnchoredDirectory directory, uint64_t id, const LeaseTiming& timing)
    : directory_(std::move(directory)),
      access_(directory_.GetAccessInfo()),
      timing_(timing),
      name_(absl::StrCat(ToAbsl(kLeasePrefix), access_.is_local ? "local-" : "remote-",
                         access_.host_id, "-", directory_.inode_number(), "-", absl::Hex(id))),
      socket_(BindLeaseSocket(name_).value_or(File())) {}

DirectoryLease::~DirectoryLease() {
  if (file_.descriptor() < 0) return;
  file_ = File();
  socket_ = File();
  if (!IsLeaseSocketBound(name_) && !IsLocked(name_)) directory_.Remove(name_).IgnoreError();
}

Status DirectoryLease::RemoveOtherLeases() {
  CFS_ASSIGN_OR_RETURN(std::vector<std::string> names, directory_.List());
  std::erase_if(names, [&](const std::string& name) {
    return !name.starts_with(kLeasePrefix) || name == name_;
  });
  std::vector<std::string> unknown;
  for (const std::string& name : names) {
    const HolderState state = GetHolderState(name);
    if (state == HolderState::kRunning) return InUseError(name);
    if (state == HolderState::kUnknown) unknown.push_back(name);
  }
  if (!unknown.empty()) CFS_RETURN_IF_ERROR(RequireNoRenewal(unknown));
  for (const std::string& name : names) {
    const Status removed = directory_.Remove(name);
    if (SystemErrorOf(removed) != ENOENT) CFS_RETURN_IF_ERROR(removed);
  }
  if (!unknown.empty()) std::this_thread::sleep_for(timing_.drain_time);
  return Verify();
}

DirectoryLease::HolderState DirectoryLease::GetHolderState(const std::string& name) const {
  constexpr size_t kFieldCount = 5;
  const std::vector<std::string> fields = absl::StrSplit(name, '-');
  if (fields.size() != kFieldCount) return HolderState::kUnknown;
  // The caller's flock excludes a holder on this kernel, so a crash or a copy left the file.
  if (access_.is_local && fields[1] == "local") return HolderState::kGone;
  if (IsLocked(name)) return HolderState::kRunning;
  if (fields[2] != access_.host_id || socket_.descriptor() < 0) return HolderState::kUnknown;
  if (!IsLeaseSocketBound(name)) return HolderState::kGone;
  // With another inode number, this may be a copy of the holder's directory.
  return fields[3] == std::to_string(directory_.inode_number()) ? HolderState::kRunning
                                                                : HolderState::kUnknown;
}

Status DirectoryLease::RequireNoRenewal(const std::vector<std::string>& names) {
  std::vector<std::string> counts;
  counts.reserve(names.size());
  for (const std::string& name : names) counts.push_back(ReadRenewalCount(directory_, name));
  const auto deadline = std::chrono::steady_clock::now() + timing_.observation_time;
  while (std::chrono::steady_clock::now() < deadline) {
    CFS_RETURN_IF_ERROR(Verify());  // Renews, so that a host that observes this one gives up.
    std::this_thread::sleep_for(timing_.renewal_interval);
    for (size_t i = 0; i < names.size(); ++i) {
      const std::string count = ReadRenewalCount(directory_, names[i]);
      if (!count.empty() && count != counts[i]) return InUseError(names[i]);
    }
  }
  return Ok();
}

bool DirectoryLease::IsLocked(const std::string& name) const {
  const StatusOr<File> file = directory_.OpenFile(name);
  return file.ok() && file->disk().TryRecordLock(file->descriptor()) == -EWOULDBLOCK;
}

Status DirectoryLease::InUseError(std::string_view name) const {
  return Fail(Failure::kInUse, directory_.path() +
                                   " is in use on another host or through another path; unmount it "
                                   "there or, if that host is down, remove " +
                                   JoinPath(directory_.path(), name));
}

bool DirectoryLease::IsRenewalDue() const {
  return std::chrono::steady_clock::now() >= next_renewal_.load();
}

Status DirectoryLease::RenewIfDue() { return is_lost_ || IsRenewalDue() ? Verify() : Ok(); }

Status DirectoryLease::Verify() {
  if (!is_lost_) {
    if (IsRenewalDue()) {
      next_renewal_ = std::chrono::steady_clock::now() + timing_.renewal_interval;
      std::string count;
      AppendBigEndian(++renewal_count_, count);
      // If this fails, as on a full disk, another host may take over, and fencing makes that safe.
      if (file_.WriteAt(0, count).ok() && !access_.is_local) file_.SyncData().IgnoreError();
    }
    // NFS and FUSE answer stat from a cache, but pass an open to the server.
    Status found =
        access_.is_local ? directory_.Info(name_).status() : directory_.OpenFile(name_).status();
    if (SystemErrorOf(found) != ENOENT && SystemErrorOf(found) != ESTALE) return found;
  }
  Status lost = SystemError(ESTALE, directory_.path() +
                                        " was opened on another host, or its lease file was "
                                        "removed; open it again to write here");
  if (!is_lost_.exchange(true)) LogWarning(MessageOf(lost));
  return lost;
}

}  // namespace cipherfs
