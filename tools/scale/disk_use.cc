#include "tools/scale/disk_use.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "tools/output/text.h"
#include "tools/system/descriptor.h"
#include "vault/layout.h"

namespace cipherfs::scale {
namespace {

namespace fs = std::filesystem;

// Passes over what vanishes meanwhile.
template <class Visit>
void ForEachFile(const Path& directory, Visit visit) {
  std::error_code error;
  for (fs::recursive_directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    if (std::error_code gone; entry->is_regular_file(gone)) visit(entry->path());
  }
}

struct stat InfoOf(const Path& file) {
  struct stat info{};
  stat(file.c_str(), &info);
  return info;
}

bool IsHidden(const Path& file) { return file.filename().native().starts_with('.'); }

}  // namespace

std::map<std::string, uint64_t> ListFiles(const Path& directory) {
  std::map<std::string, uint64_t> files;
  ForEachFile(directory, [&](const Path& file) {
    if (!IsHidden(file)) files[file.lexically_relative(directory)] = InfoOf(file).st_size;
  });
  return files;
}

uint64_t CountBytes(const Path& directory) {
  uint64_t bytes = 0;
  ForEachFile(directory, [&](const Path& file) { bytes += InfoOf(file).st_size; });
  return bytes;
}

uint64_t TemporaryBytes::Count(size_t entries) {
  std::error_code error;  // It ends the walk.
  if (next_ == end(next_)) {
    next_ = fs::recursive_directory_iterator(directory_, error);
    bytes_ = 0;
  }
  for (; entries > 0 && next_ != end(next_); --entries, next_.increment(error)) {
    const Path& file = next_->path();
    if (IsHidden(file) || file.parent_path().filename() == layout::kJournal)
      bytes_ += InfoOf(file).st_size;
  }
  return bytes_;
}

Json DescribeVault(const Path& vault) {
  uint64_t allocated = 0;
  ForEachFile(vault, [&](const Path& file) { allocated += InfoOf(file).st_blocks * S_BLKSIZE; });
  return {{"cas_bytes", CountBytes(vault / layout::kPacks)},
          {"index_bytes", CountBytes(vault / layout::kIndex)},
          {"record_and_locator_bytes", CountBytes(vault / "segments")},
          {"allocated_bytes", allocated}};
}

Status RequireSpace(const Path& directory, uint64_t bytes) {
  const uint64_t needed = bytes + (bytes / 5);
  const uint64_t available = fs::space(directory).available;
  if (available >= needed) return Ok();
  return Fail(Failure::kBadInput, "this run needs " + FormatSize(needed) + ", and " +
                                      directory.native() + " has " + FormatSize(available) +
                                      " free");
}

Status SyncDisk(const Path& directory) {
  CFS_ASSIGN_OR_RETURN(const Descriptor top, Descriptor::Open(directory, O_RDONLY | O_DIRECTORY));
  return syncfs(top.get()) == 0 ? Ok() : SystemError(errno, "cannot sync " + directory.native());
}

Status EmptyPageCache(const Path& directory) {
  CFS_RETURN_IF_ERROR(SyncDisk(directory));  // Dirty pages would stay.
  Status status;
  ForEachFile(directory, [&](const Path& file) {
    const StatusOr<Descriptor> opened = Descriptor::Open(file, O_RDONLY);
    if (SystemErrorOf(opened.status()) != ENOENT) status.Update(opened.status());
    const int error = opened.ok() ? posix_fadvise(opened->get(), 0, 0, POSIX_FADV_DONTNEED) : 0;
    if (error != 0) status.Update(SystemError(error, "cannot uncache " + file.native()));
  });
  return status;
}

StatusOr<double> MeasureDisk(const Path& directory, uint64_t bytes) {
  const Path path = directory / "disk-speed";
  const std::string block(kMiB, 'x');
  const uint64_t blocks = CeilDiv(bytes, block.size());
  CFS_RETURN_IF_ERROR(SyncDisk(directory));
  CFS_ASSIGN_OR_RETURN(const Descriptor file,
                       Descriptor::Open(path, O_WRONLY | O_CREAT | O_EXCL, 0600));
  fs::remove(path);
  const Stopwatch watch;
  for (uint64_t i = 0; i < blocks; ++i)
    CFS_RETURN_IF_ERROR(WriteAll(file.get(), block, path.native()));
  if (fsync(file.get()) != 0) return SystemError(errno, "cannot sync " + path.native());
  return static_cast<double>(blocks * block.size()) / watch.seconds();
}

}  // namespace cipherfs::scale
