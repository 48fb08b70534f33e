#include "storage/disk/file.h"

#include <absl/strings/str_cat.h>

#include <cerrno>
#include <utility>

namespace cipherfs {
namespace {

constexpr size_t kDirectAlignmentBytes = 4 * kKiB;
// Below this, copying into the page cache costs less than waiting for the device twice.
constexpr size_t kMinDirectBytes = kMiB;

bool SuitsDirectIo(std::string_view bytes) {
  return bytes.size() >= kMinDirectBytes &&
         reinterpret_cast<uintptr_t>(bytes.data()) % kDirectAlignmentBytes == 0;
}

}  // namespace

File::File(Disk& disk, int descriptor, std::string path)
    : disk_(&disk), descriptor_(descriptor), path_(std::move(path)) {}

File::File(File&& other) noexcept
    : disk_(other.disk_),
      descriptor_(std::exchange(other.descriptor_, -1)),
      path_(std::move(other.path_)) {}

File& File::operator=(File&& other) noexcept {
  File taken(std::move(other));
  std::swap(disk_, taken.disk_);
  std::swap(descriptor_, taken.descriptor_);
  std::swap(path_, taken.path_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) disk_->Close(descriptor_);
}

StatusOr<size_t> File::ReadAt(uint64_t offset, MutableBytes out) const {
  size_t done = 0;
  while (done < out.size()) {
    const ssize_t count = disk_->Read(descriptor_, offset + done, out.subspan(done));
    CFS_RETURN_IF_ERROR(Check(count, "read"));
    if (count == 0) break;
    done += static_cast<size_t>(count);
  }
  return done;
}

Status File::WriteAt(uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = disk_->Write(descriptor_, offset, bytes);
    CFS_RETURN_IF_ERROR(Check(count == 0 ? -EIO : count, "write"));
    offset += static_cast<size_t>(count);
    bytes.remove_prefix(static_cast<size_t>(count));
  }
  return Ok();
}

StatusOr<size_t> File::TryDirect(std::string_view bytes, std::string_view verb,
                                 absl::FunctionRef<ssize_t(size_t)> transfer) const {
  if (!SuitsDirectIo(bytes) || disk_->SetDirect(descriptor_, true) != 0) return 0;
  const ssize_t count = transfer(bytes.size() - (bytes.size() % kDirectAlignmentBytes));
  // EINVAL means that the device wants a coarser alignment; the page cache takes anything.
  if (count != -EINVAL) CFS_RETURN_IF_ERROR(Check(count, verb));
  CFS_RETURN_IF_ERROR(Check(disk_->SetDirect(descriptor_, false), verb));
  return count == -EINVAL ? 0 : static_cast<size_t>(count);
}

StatusOr<size_t> File::ReadWhole(MutableBytes out) const {
  const auto read = [&](size_t size) { return disk_->Read(descriptor_, 0, out.first(size)); };
  CFS_ASSIGN_OR_RETURN(const size_t done, TryDirect(View(out), "read", read));
  CFS_ASSIGN_OR_RETURN(const size_t rest, ReadAt(done, out.subspan(done)));
  return done + rest;
}

Status File::WriteWhole(std::string_view bytes) const {
  const auto write = [&](size_t size) {
    return disk_->Write(descriptor_, 0, bytes.substr(0, size));
  };
  CFS_ASSIGN_OR_RETURN(const size_t done, TryDirect(bytes, "write", write));
  return WriteAt(done, bytes.substr(done));
}

Status File::Allocate(uint64_t size) const {
  if (size == 0) return Ok();
  const int result = disk_->Allocate(descriptor_, size);
  if (result == -EOPNOTSUPP || result == -ENOSYS) return Ok();
  return Check(result, "reserve space for");
}

bool File::IsAllocated(uint64_t size) const {
  const StatusOr<FileInfo> info = Info();
  return info.ok() && info->size >= size && !info->is_sparse;
}

Status File::SyncData() const { return Check(disk_->SyncData(descriptor_), "sync"); }

StatusOr<uint64_t> File::Size() const {
  CFS_ASSIGN_OR_RETURN(const FileInfo info, Info());
  return info.size;
}

StatusOr<FileInfo> File::Info() const {
  FileInfo info;
  CFS_RETURN_IF_ERROR(Check(disk_->StatAt(descriptor_, "", info), "examine"));
  return info;
}

Status File::TryLock() const { return Check(disk_->TryLock(descriptor_), "lock"); }

Status File::Check(ssize_t result, std::string_view verb) const {
  if (result >= 0) return Ok();
  return SystemError(static_cast<int>(-result), absl::StrCat("cannot ", ToAbsl(verb), " ", path_));
}

StatusOr<std::string> ReadWholeFile(const File& file, size_t max_bytes) {
  CFS_ASSIGN_OR_RETURN(const uint64_t size, file.Size());
  if (size > max_bytes) {
    return Damage(absl::StrCat(file.path(), " is longer than its limit of ", max_bytes, " bytes"));
  }
  std::string bytes(size, '\0');
  CFS_ASSIGN_OR_RETURN(const size_t count, file.ReadAt(0, bytes));
  bytes.resize(count);
  return bytes;
}

}  // namespace cipherfs
