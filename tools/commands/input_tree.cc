#include "tools/commands/input_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <utility>

#include "tools/service/tree_stream.h"

namespace cipherfs {
namespace {

StatusOr<std::vector<std::string>> NamesIn(int directory, const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(fdopendir(fcntl(directory, F_DUPFD_CLOEXEC, 0)),
                                                   closedir);
  std::vector<std::string> names;
  while (stream) {
    errno = 0;
    const dirent* entry = readdir(stream.get());
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  if (errno != 0) return SystemError(errno, "cannot list " + path);
  std::ranges::sort(names, std::greater());
  return names;
}

}  // namespace

InputTree::InputTree(Descriptor top, std::string path)
    : top_(std::move(top)), path_(std::move(path)) {}

StatusOr<size_t> InputTree::Read(MutableBytes out) {
  size_t done = 0;
  while (done < out.size()) {
    if (head_.empty() && content_left_ == 0) CFS_RETURN_IF_ERROR(Advance());
    const MutableBytes room = out.subspan(done);
    if (!head_.empty()) {
      done += head_.copy(room.data(), room.size());
      head_.erase(0, room.size());
      continue;
    }
    if (content_left_ == 0) break;
    CFS_ASSIGN_OR_RETURN(
        const size_t size,
        ReadSome(file_.get(), room.first(std::min<uint64_t>(room.size(), content_left_)), path_));
    if (size == 0)
      return Fail(Failure::kOther, path_ + " shrank while it was being read; try again");
    content_left_ -= size;
    done += size;
  }
  return done;
}

Status InputTree::Advance() {
  if (top_.is_open()) return Describe(std::exchange(top_, {}), -1, "");
  while (!levels_.empty() && levels_.back().names.empty()) levels_.pop_back();
  if (levels_.empty()) return Ok();
  Level& level = levels_.back();
  const std::string name = std::move(level.names.back());
  level.names.pop_back();
  path_.assign(level.path).append("/").append(name);
  return Describe({}, level.directory.get(), name);
}

Status InputTree::Describe(Descriptor opened, int parent, const std::string& name) {
  const auto failure = [&] { return SystemError(errno, "cannot read " + path_); };
  // Looking first, because opening a device or a FIFO can have effects.
  struct stat found{};
  if (fstatat(opened.is_open() ? opened.get() : parent, name.c_str(), &found,
              AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) != 0) {
    return failure();
  }
  TreeEntry entry{.depth = static_cast<uint32_t>(levels_.size()),
                  .name = name,
                  .mode = found.st_mode,
                  .mtime = {found.st_mtim.tv_sec, static_cast<uint32_t>(found.st_mtim.tv_nsec)},
                  .device = found.st_rdev};
  if (S_ISLNK(entry.mode)) {
    entry.link_target.resize(kMaxLinkTargetBytes);
    const ssize_t size =
        readlinkat(parent, name.c_str(), entry.link_target.data(), kMaxLinkTargetBytes);
    if (size < 0) return failure();
    entry.link_target.resize(static_cast<size_t>(size));
  } else if (!opened.is_open() && (S_ISREG(entry.mode) || S_ISDIR(entry.mode))) {
    opened =
        Descriptor(openat(parent, name.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    if (!opened.is_open()) return failure();
  }
  if (S_ISDIR(entry.mode)) {
    CFS_ASSIGN_OR_RETURN(std::vector<std::string> names, NamesIn(opened.get(), path_));
    levels_.push_back({std::move(opened), path_, std::move(names)});
  } else if (S_ISREG(entry.mode)) {
    content_left_ = entry.size = static_cast<uint64_t>(found.st_size);
    file_ = std::move(opened);
  }
  AppendTreeEntry(entry, head_);
  return Ok();
}

}  // namespace cipherfs
