#include "storage/stores/directory_store.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "storage/stores/bandwidth_limiter.h"
#include "storage/stores/waiting.h"
#include "storage/stores/write_errors.h"

namespace cipherfs {
namespace {

using IfMissing = AnchoredDirectory::IfMissing;

// How much is read between two looks at the stop token.
constexpr size_t kReadBytes = 2 * kMiB;

std::string_view NameOf(std::string_view key) { return key.substr(key.rfind('/') + 1); }

std::vector<std::string> DirectoriesOf(std::string_view key) {
  key.remove_suffix(NameOf(key).size());
  return absl::StrSplit(ToAbsl(key), '/', absl::SkipEmpty());
}

bool IsMissing(const Status& status) { return SystemErrorOf(status) == ENOENT; }

// A link, a directory or the like under a key's name is a stranger's, as it is to a listing.
bool IsNoObject(const Status& opened) {
  return IsMissing(opened) || SystemErrorOf(opened) == ELOOP ||
         FailureOf(opened) == Failure::kDamage;
}

StatusOr<size_t> ReadPaced(const File& file, uint64_t offset, MutableBytes out,
                           const StoreCall& call) {
  size_t done = 0;
  while (done < out.size()) {
    size_t wanted = std::min(out.size() - done, kReadBytes);
    if (call.limiter != nullptr) wanted = call.limiter->TakeUpTo(wanted, call.stop);
    CFS_RETURN_IF_ERROR(CheckNotStopped(call.stop));
    CFS_ASSIGN_OR_RETURN(const size_t count, file.ReadAt(offset + done, out.subspan(done, wanted)));
    done += count;
    if (count < wanted) break;
  }
  return done;
}

absl::string_view AdviceOn(int error) {
  switch (error) {
    case ENOSPC:
    case EDQUOT:
      return "free some space there";
    case EACCES:
    case EPERM:
      return "check the permissions, and the umask of everyone who writes there";
    case EROFS:
      return "mount its disk for writing";
    case EINVAL:
    case ENOSYS:
    case EOPNOTSUPP:
      return "its file system lacks this, so choose a directory on another";
    case ENOTDIR:
    case EISDIR:
      return "move away what is in the way";
    default:
      return "check that its disk is connected and mounted";
  }
}

}  // namespace

DirectoryStore::DirectoryStore(const StoreUrl& url, const StoreOptions& options)
    : Store(url.ToText()),
      random_(*options.random),
      root_(*options.disk, url.path),
      writer_(options.writer_id, *options.random) {}

Status DirectoryStore::Create() { return Explain(root_.Create(writer_, random_)); }

Status DirectoryStore::DoPut(std::string_view key, std::string_view bytes, const Digest& /*sha256*/,
                             const StoreCall& call) {
  const Status status = Write(key, bytes, call);
  if (!status.ok()) writer_.ForgetDirectories();
  return Explain(status);
}

Store::ReadResult DirectoryStore::DoGet(std::string_view key, MutableBytes out,
                                        const StoreCall& call) {
  return Read(key, std::nullopt, out, call);
}

Store::ReadResult DirectoryStore::DoGetRange(std::string_view key, uint64_t offset,
                                             MutableBytes out, const StoreCall& call) {
  return Read(key, offset, out, call);
}

Status DirectoryStore::DoList(std::string_view prefix, const Visitor& visit,
                              const StoreCall& call) {
  const auto directory = FindDirectory(prefix);
  CFS_RETURN_IF_ERROR(Explain(directory.status()));
  return directory->has_value() ? Walk(**directory, std::string(prefix), visit, call) : Ok();
}

Status DirectoryStore::DoRemove(std::string_view key, const StoreCall& /*call*/) {
  return Explain(Unlink(key));
}

StatusOr<std::optional<AnchoredDirectory>> DirectoryStore::FindDirectory(std::string_view key) {
  CFS_ASSIGN_OR_RETURN(AnchoredDirectory directory, root_.Open());
  for (const std::string& name : DirectoriesOf(key)) {
    StatusOr<AnchoredDirectory> child = directory.Child(name, IfMissing::kFail);
    if (IsMissing(child.status())) {
      CFS_RETURN_IF_ERROR(directory.Verify());
      return std::nullopt;
    }
    CFS_ASSIGN_OR_RETURN(directory, std::move(child));
  }
  return directory;
}

Status DirectoryStore::Write(std::string_view key, std::string_view bytes, const StoreCall& call) {
  CFS_ASSIGN_OR_RETURN(AnchoredDirectory directory, root_.Open());
  for (const std::string& name : DirectoriesOf(key)) {
    CFS_ASSIGN_OR_RETURN(directory, writer_.Enter(directory, name));
  }
  return writer_.Write(directory, NameOf(key), bytes, call);
}

Store::ReadResult DirectoryStore::Read(std::string_view key, std::optional<uint64_t> offset,
                                       MutableBytes out, const StoreCall& call) {
  const auto found = FindDirectory(key);
  CFS_RETURN_IF_ERROR(Explain(found.status()));
  if (!found->has_value()) return std::nullopt;
  const AnchoredDirectory& directory = **found;

  const StatusOr<File> file = directory.OpenFile(NameOf(key));
  if (IsNoObject(file.status())) {
    CFS_RETURN_IF_ERROR(Explain(directory.Verify()));
    return std::nullopt;
  }
  const StatusOr<uint64_t> size = file.ok() ? file->Size() : file.status();
  CFS_RETURN_IF_ERROR(Explain(size.status()));
  if (!offset && *size > out.size()) return TooLarge(key, out.size());

  const uint64_t start = std::min(offset.value_or(0), *size);
  const StatusOr<size_t> count =
      ReadPaced(*file, start, out.first(std::min<uint64_t>(out.size(), *size - start)), call);
  CFS_RETURN_IF_ERROR(Explain(directory.Verify()));
  // A bad sector costs one object, not the store.
  if (SystemErrorOf(count.status()) == EIO && root_.Open().ok()) {
    return Damage(MessageOf(count.status()));
  }
  CFS_RETURN_IF_ERROR(Explain(count.status()));
  return *count;
}

Status DirectoryStore::Walk(const AnchoredDirectory& directory, const std::string& prefix,
                            const Visitor& visit, const StoreCall& call) {
  const StatusOr<std::vector<std::string>> names = directory.List();
  CFS_RETURN_IF_ERROR(Explain(names.status()));
  for (const std::string& name : *names) {
    CFS_RETURN_IF_ERROR(CheckNotStopped(call.stop));
    const std::string key = prefix + name;
    if (!IsKey(key)) continue;
    const StatusOr<FileInfo> info = directory.Info(name);
    if (IsMissing(info.status())) continue;
    CFS_RETURN_IF_ERROR(Explain(info.status()));
    if (info->kind == FileInfo::Kind::kRegular) {
      CFS_RETURN_IF_ERROR(visit(key, info->size));
    } else if (info->kind == FileInfo::Kind::kDirectory) {
      const StatusOr<AnchoredDirectory> child = directory.Child(name, IfMissing::kFail);
      CFS_RETURN_IF_ERROR(Explain(child.status()));
      CFS_RETURN_IF_ERROR(Walk(*child, key + "/", visit, call));
    }
  }
  return Explain(directory.Verify());
}

Status DirectoryStore::Unlink(std::string_view key) {
  CFS_ASSIGN_OR_RETURN(const std::optional<AnchoredDirectory> directory, FindDirectory(key));
  if (!directory) return Ok();
  Status status = directory->Remove(NameOf(key));
  if (!status.ok() && !IsMissing(status) && SystemErrorOf(status) != EISDIR) return status;
  // Also when it was gone: an earlier removal may not have been synced.
  CFS_RETURN_IF_ERROR(directory->Sync());
  return directory->Verify();
}

Status DirectoryStore::Explain(const Status& status) {
  if (status.ok() || absl::IsCancelled(status) || FailureOf(status) == Failure::kBadInput) {
    return status;
  }
  const std::optional<int> error = SystemErrorOf(status);
  if (!error) return Unreachable(MessageOf(status));
  const Status explained = Unreachable(absl::StrCat(status.message(), "; ", AdviceOn(*error)));
  if (error == ENOSPC || error == EDQUOT) return MarkStoreFull(explained);
  // One subdirectory without permission is a fault to report, not a read-only store.
  const auto is_root_read_only = [&] {
    const StatusOr<AnchoredDirectory> root = root_.Open();
    return root.ok() && !root->GetAccessInfo().is_writable;
  };
  const bool is_denied =
      error == EROFS || ((error == EACCES || error == EPERM) && is_root_read_only());
  return is_denied ? MarkWriteDenied(explained) : explained;
}

}  // namespace cipherfs
