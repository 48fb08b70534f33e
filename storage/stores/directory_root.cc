#include "storage/stores/directory_root.h"

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

namespace cipherfs {
namespace {

using IfMissing = AnchoredDirectory::IfMissing;

// In capitals, so that it is not a key.
constexpr std::string_view kLabelName = "CIPHERFS-STORE";
constexpr size_t kLabelBytes = 64;

StatusOr<std::optional<std::string>> ReadLabel(const AnchoredDirectory& root) {
  const StatusOr<File> file = root.OpenFile(kLabelName);
  if (SystemErrorOf(file.status()) == ENOENT) return std::nullopt;
  CFS_RETURN_IF_ERROR(file.status());
  std::string label(kLabelBytes, '\0');
  CFS_ASSIGN_OR_RETURN(const size_t count, file->ReadAt(0, label));
  // A sync client may not have finished copying it.
  if (count < kLabelBytes) return std::nullopt;
  return label;
}

Status Unplugged(std::string_view state) {
  return Fail(Failure::kUnreachable,
              "the directory " + std::string(state) + "; plug in or mount the disk that holds it");
}

}  // namespace

DirectoryRoot::DirectoryRoot(Disk& disk, std::string path) : disk_(disk), path_(std::move(path)) {}

Status DirectoryRoot::Create(DirectoryWriter& writer, Random& random) {
  CFS_ASSIGN_OR_RETURN(const AnchoredDirectory root,
                       AnchoredDirectory::Open(disk_, path_, IfMissing::kCreateShared));
  CFS_ASSIGN_OR_RETURN(std::optional<std::string> label, ReadLabel(root));
  if (!label) {
    label = ToHex(random.NewSalt()).substr(0, kLabelBytes);
    CFS_RETURN_IF_ERROR(writer.Write(root, kLabelName, *label + "\n", {}));
  }
  const MutexLock lock(mutex_);
  label_ = std::move(label);
  return Ok();
}

StatusOr<AnchoredDirectory> DirectoryRoot::Open() {
  StatusOr<AnchoredDirectory> root = AnchoredDirectory::Open(disk_, path_, IfMissing::kFail);
  if (SystemErrorOf(root.status()) == ENOENT) return Unplugged("is missing");
  CFS_RETURN_IF_ERROR(root.status());

  CFS_ASSIGN_OR_RETURN(std::optional<std::string> label, ReadLabel(*root));
  if (!label) {
    CFS_ASSIGN_OR_RETURN(const std::vector<std::string> names, root->List());
    if (std::ranges::none_of(names, Store::IsKey)) return Unplugged("holds no store");
  }
  const MutexLock lock(mutex_);
  if (label_ && label != label_) {
    return Fail(Failure::kUnreachable,
                "the directory was replaced by another; put the first one back, or mount the "
                "vault again to use this one");
  }
  label_ = std::move(label);
  return root;
}

}  // namespace cipherfs
