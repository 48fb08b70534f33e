#include "tests/support/hooked_disk.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace cipherfs {

void HookedDisk::SetHook(Hook hook) {
  const MutexLock lock(mutex_);
  hook_ = std::move(hook);
}

void HookedDisk::BeforeNext(Call call, std::function<void()> action) {
  SetHook([call, action = std::move(action), done = std::make_shared<std::atomic<bool>>()](
              Call made, const std::string&) {
    if (made == call && !done->exchange(true)) action();
    return 0;
  });
}

void HookedDisk::FailEvery(Call call, int error) {
  SetHook([call, error](Call made, const std::string&) { return made == call ? error : 0; });
}

int HookedDisk::Count(Call call) const {
  const MutexLock lock(mutex_);
  return static_cast<int>(std::ranges::count(calls_, call));
}

void HookedDisk::ResetCounts() {
  const MutexLock lock(mutex_);
  calls_.clear();
  bytes_read_ = 0;
}

int HookedDisk::Intercept(Call call, const std::string& name) {
  Hook hook;
  {
    const MutexLock lock(mutex_);
    calls_.push_back(call);
    hook = hook_;
  }
  return hook ? hook(call, name) : 0;
}

int HookedDisk::Opened(int descriptor) {
  if (descriptor >= 0) ++open_descriptors_;
  return descriptor;
}

int HookedDisk::OpenRoot() {
  if (const int error = Intercept(Call::kOpen, "/")) return -error;
  return Opened(inner_.OpenRoot());
}

int HookedDisk::OpenAt(int directory, const std::string& name, OpenMode mode) {
  const Call call = mode == OpenMode::kCreate ? Call::kCreate : Call::kOpen;
  if (const int error = Intercept(call, name)) return -error;
  return Opened(inner_.OpenAt(directory, name, mode));
}

void HookedDisk::Close(int descriptor) {
  --open_descriptors_;
  inner_.Close(descriptor);
}

int HookedDisk::MakeDirectoryAt(int directory, const std::string& name, mode_t mode) {
  if (const int error = Intercept(Call::kMakeDirectory, name)) return -error;
  return inner_.MakeDirectoryAt(directory, name, mode);
}

int HookedDisk::RenameAt(int directory, const std::string& from, const std::string& to,
                         IfExists if_exists) {
  const Call call = if_exists == IfExists::kFail ? Call::kRename : Call::kRenameOver;
  if (const int error = Intercept(call, to)) return -error;
  return inner_.RenameAt(directory, from, to, if_exists);
}

int HookedDisk::MoveAt(int from_directory, const std::string& from, int to_directory,
                       const std::string& to) {
  if (const int error = Intercept(Call::kRenameOver, to)) return -error;
  return inner_.MoveAt(from_directory, from, to_directory, to);
}

int HookedDisk::UnlinkAt(int directory, const std::string& name) {
  if (const int error = Intercept(Call::kUnlink, name)) return -error;
  return inner_.UnlinkAt(directory, name);
}

int HookedDisk::StatAt(int directory, const std::string& name, FileInfo& info) {
  if (const int error = Intercept(Call::kStat, name)) return -error;
  return inner_.StatAt(directory, name, info);
}

int HookedDisk::List(int directory, std::vector<std::string>& names) {
  if (const int error = Intercept(Call::kList)) return -error;
  return inner_.List(directory, names);
}

ssize_t HookedDisk::Read(int file, uint64_t offset, MutableBytes out) {
  if (const int error = Intercept(Call::kRead)) return -error;
  const ssize_t count = inner_.Read(file, offset, out);
  if (count > 0) bytes_read_ += static_cast<uint64_t>(count);
  return count;
}

ssize_t HookedDisk::Write(int file, uint64_t offset, std::string_view bytes) {
  if (const int error = Intercept(Call::kWrite)) return -error;
  return inner_.Write(file, offset, bytes);
}

int HookedDisk::SetDirect(int file, bool direct) {
  if (const int error = Intercept(Call::kSetDirect)) return -error;
  return inner_.SetDirect(file, direct);
}

int HookedDisk::Allocate(int file, uint64_t size) {
  if (const int error = Intercept(Call::kAllocate)) return -error;
  return inner_.Allocate(file, size);
}

int HookedDisk::SyncData(int file) {
  if (const int error = Intercept(Call::kSyncData)) return -error;
  return inner_.SyncData(file);
}

int HookedDisk::SyncDirectory(int directory) {
  if (const int error = Intercept(Call::kSyncDirectory)) return -error;
  return inner_.SyncDirectory(directory);
}

int HookedDisk::Space(int descriptor, DiskSpace& space) {
  if (const int error = Intercept(Call::kSpace)) return -error;
  return inner_.Space(descriptor, space);
}

int HookedDisk::TryLock(int descriptor) {
  if (const int error = Intercept(Call::kLock)) return -error;
  return inner_.TryLock(descriptor);
}

}  // namespace cipherfs
