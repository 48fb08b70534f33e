#include "storage/stores/directory_writer.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "storage/stores/bandwidth_limiter.h"
#include "storage/stores/waiting.h"

namespace cipherfs {
namespace {

constexpr size_t kMaxWriterIdBytes = 64;
constexpr size_t kRandomDigits = 16;
constexpr size_t kCompareBytes = 256 * kKiB;

bool IsWriterId(std::string_view text) {
  return !text.empty() && text.size() <= kMaxWriterIdBytes &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789") == std::string_view::npos;
}

// Whether the file holds just these bytes, durably. Any doubt means writing it again.
bool Holds(const AnchoredDirectory& directory, std::string_view name, std::string_view bytes,
           const StoreCall& call) {
  const StatusOr<File> file = directory.OpenFile(name);
  if (!file.ok()) return false;
  if (const StatusOr<uint64_t> size = file->Size(); !size.ok() || *size != bytes.size()) {
    return false;
  }
  std::string buffer(std::min(bytes.size(), kCompareBytes), '\0');
  for (size_t offset = 0; offset < bytes.size(); offset += buffer.size()) {
    if (call.limiter != nullptr) call.limiter->Take(buffer.size(), call.stop);
    if (call.stop.stop_requested()) return false;
    const StatusOr<size_t> count = file->ReadAt(offset, buffer);
    if (!count.ok() || View(buffer).substr(0, *count) != bytes.substr(offset, buffer.size())) {
      return false;
    }
  }
  return file->SyncData().ok();
}

// Closes the file before it is renamed, which SMB can insist on.
Status Fill(const AnchoredDirectory& directory, std::string_view name, std::string_view bytes,
            const StoreCall& call) {
  CFS_ASSIGN_OR_RETURN(const File file, directory.CreateFile(name));
  if (call.limiter == nullptr || !call.limiter->IsLimiting()) {
    CFS_RETURN_IF_ERROR(file.WriteWhole(bytes));
  } else {
    for (size_t offset = 0; offset < bytes.size() && !call.stop.stop_requested();) {
      const size_t count = call.limiter->TakeUpTo(bytes.size() - offset, call.stop);
      CFS_RETURN_IF_ERROR(file.WriteAt(offset, bytes.substr(offset, count)));
      offset += count;
    }
  }
  CFS_RETURN_IF_ERROR(CheckNotStopped(call.stop));
  return file.SyncData();
}

// Some network file systems cannot rename over a file. Removing a wrong one first loses nothing.
Status RenameOver(const AnchoredDirectory& directory, std::string_view from, std::string_view to,
                  std::string_view bytes) {
  Status status = directory.Rename(from, to, Disk::IfExists::kReplace);
  const int error = SystemErrorOf(status).value_or(0);
  if (error != EEXIST && error != EPERM) return status;
  if (Holds(directory, to, bytes, {})) return directory.Remove(from);
  if (!directory.Remove(to).ok()) return status;
  return directory.Rename(from, to, Disk::IfExists::kReplace);
}

}  // namespace

DirectoryWriter::DirectoryWriter(std::string writer_id, Random& random)
    : writer_id_(std::move(writer_id)),
      temporary_prefix_(".cipherfs-" + writer_id_ + "-"),
      random_(random) {}

StatusOr<AnchoredDirectory> DirectoryWriter::Enter(const AnchoredDirectory& parent,
                                                   std::string_view name) {
  CFS_ASSIGN_OR_RETURN(AnchoredDirectory child,
                       parent.Child(name, AnchoredDirectory::IfMissing::kCreateShared));
  if (!Has(durable_paths_, child.path())) {
    // Whoever made it may have been killed before syncing, or may still be about to.
    CFS_RETURN_IF_ERROR(parent.Sync());
    Add(durable_paths_, child.path());
  }
  return child;
}

Status DirectoryWriter::Write(const AnchoredDirectory& directory, std::string_view name,
                              std::string_view bytes, const StoreCall& call) {
  if (!IsWriterId(writer_id_)) {
    return Fail(Failure::kBadInput, "writing to a directory store needs a writer id");
  }
  CFS_RETURN_IF_ERROR(SweepOnce(directory));
  if (!Holds(directory, name, bytes, call)) {
    CFS_RETURN_IF_ERROR(Replace(directory, name, bytes, call));
  }
  CFS_RETURN_IF_ERROR(directory.Sync());
  return directory.Verify();
}

void DirectoryWriter::ForgetDirectories() {
  const MutexLock lock(mutex_);
  durable_paths_.clear();
  swept_paths_.clear();
}

Status DirectoryWriter::SweepOnce(const AnchoredDirectory& directory) {
  if (Has(swept_paths_, directory.path())) return Ok();
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string> names, directory.List());
  for (const std::string& name : names) {
    if (name.starts_with(temporary_prefix_) && !Has(temporaries_in_use_, name)) {
      // One that stays only wastes space.
      directory.Remove(name).IgnoreError();
    }
  }
  Add(swept_paths_, directory.path());
  return Ok();
}

Status DirectoryWriter::Replace(const AnchoredDirectory& directory, std::string_view name,
                                std::string_view bytes, const StoreCall& call) {
  const std::string temporary =
      temporary_prefix_ + ToHex(random_.NewSalt()).substr(0, kRandomDigits) + ".tmp";
  Add(temporaries_in_use_, temporary);
  const absl::Cleanup release = [&] {
    const MutexLock lock(mutex_);
    temporaries_in_use_.erase(temporary);
  };
  Status status = Fill(directory, temporary, bytes, call);
  if (status.ok()) status = RenameOver(directory, temporary, name, bytes);
  if (!status.ok()) directory.Remove(temporary).IgnoreError();
  return status;
}

bool DirectoryWriter::Has(const Names& names, std::string_view name) {
  const MutexLock lock(mutex_);
  return names.contains(name);
}

void DirectoryWriter::Add(Names& names, const std::string& name) {
  const MutexLock lock(mutex_);
  names.insert(name);
}

}  // namespace cipherfs
