#include "tools/output/output_tree.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "tools/system/paths.h"

namespace cipherfs {
namespace {

namespace fs = std::filesystem;

std::array<timespec, 2> TimesOf(const TreeEntry& entry) {
  return {{{.tv_nsec = UTIME_OMIT}, {entry.mtime.seconds, entry.mtime.nanos}}};
}

}  // namespace

StatusOr<std::unique_ptr<OutputTree>> OutputTree::Create(const std::string& path) {
  CFS_ASSIGN_OR_RETURN(fs::path target, ResolvePath(path));
  std::error_code error;
  if (fs::exists(target, error) &&
      !(fs::is_directory(target, error) && fs::is_empty(target, error))) {
    return Fail(Failure::kOther, path + " is taken; a tree goes to a new or empty directory");
  }
  std::unique_ptr<OutputTree> tree(new OutputTree(target));
  std::string hidden = target.replace_filename(".cipherfs-XXXXXX");
  if (mkdtemp(hidden.data()) == nullptr) return SystemError(errno, "cannot create " + path);
  tree->hidden_path_ = std::move(hidden);
  return tree;
}

OutputTree::~OutputTree() {
  if (hidden_path_.empty()) return;
  std::error_code ignored;
  for (fs::recursive_directory_iterator at(hidden_path_, ignored); at != fs::end(at);
       at.increment(ignored)) {
    if (fs::is_directory(at->symlink_status(ignored))) chmod(at->path().c_str(), S_IRWXU);
  }
  fs::remove_all(hidden_path_, ignored);
}

Status OutputTree::Failed(const TreeEntry& entry) const {
  const int error = errno;
  fs::path path = path_;
  for (size_t depth = 1; depth < entry.depth; ++depth) path /= levels_[depth].entry.name;
  return SystemError(error, "cannot write " + (path / entry.name).string());
}

Status OutputTree::Add(const TreeEntry& entry) {
  CFS_RETURN_IF_ERROR(Leave(entry.depth));
  if (entry.depth > 0) return Make(entry);
  CFS_ASSIGN_OR_RETURN(Descriptor top, Descriptor::Open(hidden_path_, O_RDONLY | O_DIRECTORY));
  levels_.push_back({std::move(top), entry});
  return Ok();
}

Status OutputTree::Make(const TreeEntry& entry) {
  const int parent = levels_.back().descriptor.get();
  const char* name = entry.name.c_str();
  if (S_ISREG(entry.mode) || S_ISDIR(entry.mode)) {
    if (S_ISDIR(entry.mode) && mkdirat(parent, name, S_IRWXU) != 0) return Failed(entry);
    const int flags = S_ISDIR(entry.mode) ? O_RDONLY | O_DIRECTORY : O_WRONLY | O_CREAT | O_EXCL;
    Descriptor opened(
        openat(parent, name, flags | O_CLOEXEC | O_NOFOLLOW, entry.mode & ACCESSPERMS));
    if (!opened.is_open()) return Failed(entry);
    levels_.push_back({std::move(opened), entry});
    return Ok();
  }
  const int made = S_ISLNK(entry.mode) ? symlinkat(entry.link_target.c_str(), parent, name)
                                       : mknodat(parent, name, entry.mode, entry.device);
  return made == 0 && utimensat(parent, name, TimesOf(entry).data(), AT_SYMLINK_NOFOLLOW) == 0
             ? Ok()
             : Failed(entry);
}

Status OutputTree::Write(std::string_view bytes) {
  return WriteAll(levels_.back().descriptor.get(), bytes, levels_.back().entry.name);
}

Status OutputTree::Leave(size_t depth) {
  for (; levels_.size() > depth; levels_.pop_back()) {
    auto& [descriptor, entry] = levels_.back();
    fchmod(descriptor.get(), entry.mode & ACCESSPERMS);  // Some file systems have no permissions.
    if (futimens(descriptor.get(), TimesOf(entry).data()) != 0 ||
        close(descriptor.Release()) != 0) {
      return Failed(entry);
    }
  }
  return Ok();
}

Status OutputTree::Commit() {
  CFS_RETURN_IF_ERROR(Leave(0));
  if (rename(hidden_path_.c_str(), path_.c_str()) != 0)
    return SystemError(errno, "cannot create " + path_);
  hidden_path_.clear();
  return Ok();
}

}  // namespace cipherfs
