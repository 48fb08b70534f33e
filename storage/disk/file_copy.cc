#include "storage/disk/file_copy.h"

#include "storage/disk/walk.h"

namespace cipherfs {

StatusOr<std::string> FileCopy::Read(const AnchoredDirectory& parent, size_t max_bytes) const {
  CFS_ASSIGN_OR_RETURN(const AnchoredDirectory child,
                       parent.Child(directory, AnchoredDirectory::IfMissing::kFail));
  return child.ReadFile(name, max_bytes);
}

Status FileCopy::Write(const AnchoredDirectory& parent, std::string_view bytes) const {
  CFS_ASSIGN_OR_RETURN(const AnchoredDirectory child,
                       parent.Child(directory, AnchoredDirectory::IfMissing::kCreate));
  // What an interrupted change left behind may hold a secret that this one withdraws.
  CFS_RETURN_IF_ERROR(child.SweepTemporaries());
  return child.ReplaceFile(name, bytes);
}

Status FileCopy::Remove(const AnchoredDirectory& parent) const {
  CFS_ASSIGN_OR_RETURN(const AnchoredDirectory child,
                       parent.Child(directory, AnchoredDirectory::IfMissing::kFail));
  CFS_RETURN_IF_ERROR(child.Remove(name));
  return child.Sync();
}

std::string FileCopy::PathIn(const AnchoredDirectory& parent) const {
  return JoinPath(JoinPath(parent.path(), directory), name);
}

}  // namespace cipherfs
