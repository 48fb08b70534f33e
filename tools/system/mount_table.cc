#include "tools/system/mount_table.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <system_error>
#include <thread>

#include "tools/system/child_process.h"
#include "tools/system/descriptor.h"

namespace cipherfs {
namespace {

// ID PARENT MAJOR:MINOR ROOT DIRECTORY OPTIONS [TAG...] - TYPE SOURCE OPTIONS
std::optional<MountEntry> ParseLine(absl::string_view line) {
  const std::vector<absl::string_view> fields = absl::StrSplit(line, ' ');
  if (fields.size() < 10) return std::nullopt;
  const auto tail = std::span(fields).last<3>();
  if (tail[0] != "fuse.cipherfs") return std::nullopt;

  MountEntry entry;
  const std::pair<absl::string_view, absl::string_view> device = absl::StrSplit(fields[2], ':');
  uint32_t major = 0;
  uint32_t minor = 0;
  if (!absl::SimpleAtoi(fields[0], &entry.id) || !absl::SimpleAtoi(device.first, &major) ||
      !absl::SimpleAtoi(device.second, &minor) || !absl::CUnescape(fields[4], &entry.directory) ||
      !absl::CUnescape(tail[1], &entry.source)) {
    return std::nullopt;
  }
  entry.device = makedev(major, minor);
  entry.shows_top = fields[3] == "/";
  for (absl::string_view option : absl::StrSplit(tail[2], ',')) {
    if (absl::ConsumePrefix(&option, "user_id=") && absl::SimpleAtoi(option, &entry.owner)) {
      return entry;
    }
  }
  return std::nullopt;
}

Status Busy(const MountEntry& mount) {
  return Fail(Failure::kInUse,
              mount.directory +
                  " is busy; close the files and leave the directories that are open in it "
                  "(fuser -vm lists the programs), then try again");
}

Status UnmountThroughHelper(const MountEntry& mount, IfBusy if_busy) {
  std::string complaint;
  const auto keep_complaint = [&](int pipe) {
    CFS_ASSIGN_OR_RETURN(complaint, ReadToEnd(pipe, "the messages of fusermount3"));
    return Ok();
  };
  CFS_ASSIGN_OR_RETURN(
      const int code,
      RunProgram({"fusermount3", if_busy == IfBusy::kDetach ? "-uz" : "-u", "--", mount.directory},
                 STDERR_FILENO, keep_complaint));
  if (code == 0) return Ok();
  // Its exit code is 1 whatever went wrong.
  absl::StripTrailingAsciiWhitespace(&complaint);
  if (complaint.ends_with(std::generic_category().message(EBUSY))) return Busy(mount);
  return Fail(Failure::kOther, "cannot unmount " + mount.directory + ": " + complaint);
}

}  // namespace

std::vector<MountEntry> ParseMountTable(std::string_view text) {
  std::vector<MountEntry> mounts;
  for (const absl::string_view line : absl::StrSplit(ToAbsl(text), '\n')) {
    if (std::optional<MountEntry> entry = ParseLine(line)) mounts.push_back(*std::move(entry));
  }
  return mounts;
}

StatusOr<std::vector<MountEntry>> ReadMountTable() {
  CFS_ASSIGN_OR_RETURN(const std::string text, ReadToEnd("/proc/self/mountinfo"));
  return ParseMountTable(text);
}

StatusOr<std::optional<MountEntry>> FindMountAt(const std::string& path) {
  // The kernel fills in the mount's id unasked. Asking for nothing keeps FUSE out of it.
  struct statx found{};
  if (statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC, 0, &found) != 0 ||
      (found.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0) {
    return std::nullopt;
  }
  CFS_ASSIGN_OR_RETURN(const std::vector<MountEntry> mounts, ReadMountTable());
  const auto mount = std::ranges::find(mounts, found.stx_mnt_id, &MountEntry::id);
  if (mount == mounts.end()) return std::nullopt;
  return *mount;
}

bool IsDead(const MountEntry& mount) {
  struct statfs ignored{};
  return statfs(mount.directory.c_str(), &ignored) != 0 &&
         (errno == ENOTCONN || errno == ECONNABORTED);
}

Status Unmount(const MountEntry& mount, IfBusy if_busy) {
  const int flags = UMOUNT_NOFOLLOW | (if_busy == IfBusy::kDetach ? MNT_DETACH : 0);
  if (umount2(mount.directory.c_str(), flags) == 0) return Ok();
  const int error = errno;
  if (error == EPERM) return UnmountThroughHelper(mount, if_busy);
  return error == EBUSY ? Busy(mount) : SystemError(error, "cannot unmount " + mount.directory);
}

Status UnmountOnceQuiet(const MountEntry& mount) {
  constexpr int kTries = 20;
  constexpr std::chrono::milliseconds kPause{50};
  for (int tried = 1;; ++tried) {
    Status status = Unmount(mount, IfBusy::kFail);
    if (FailureOf(status) != Failure::kInUse || tried == kTries) return status;
    std::this_thread::sleep_for(kPause);
  }
}

}  // namespace cipherfs
