#include "tools/output/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "storage/crypto/random.h"
#include "tools/system/paths.h"

namespace cipherfs {

namespace fs = std::filesystem;

StatusOr<std::unique_ptr<OutputFile>> OutputFile::Create(const std::string& path) {
  std::unique_ptr<OutputFile> output(new OutputFile(path));
  struct stat old{};
  output->replaces_ = stat(path.c_str(), &old) == 0;
  if (!output->replaces_ && errno != ENOENT) return SystemError(errno, "cannot create " + path);
  if (output->replaces_ ? S_ISDIR(old.st_mode) : path.ends_with('/')) {
    return Fail(Failure::kOther, path + " names a directory; add the name of the file to write");
  }
  if (output->replaces_ && !S_ISREG(old.st_mode)) {
    CFS_ASSIGN_OR_RETURN(output->file_, Descriptor::Open(path, O_WRONLY));
    return output;
  }

  CFS_ASSIGN_OR_RETURN(output->target_, ResolvePath(path));
  CFS_RETURN_IF_ERROR(output->OpenTemporary(output->replaces_ ? 0600 : 0666));
  // The old permissions were meant for the old owner and group. Without those, it stays private.
  if (output->replaces_ && fchown(output->descriptor(), old.st_uid, old.st_gid) == 0) {
    fchmod(output->descriptor(), old.st_mode & ACCESSPERMS);
  }
  return output;
}

OutputFile::~OutputFile() {
  if (!hidden_path_.empty()) unlink(hidden_path_.c_str());
}

Status OutputFile::OpenTemporary(mode_t mode) {
  StatusOr<Descriptor> file =
      Descriptor::Open(fs::path(target_).parent_path(), O_TMPFILE | O_WRONLY, mode);
  if (SystemErrorOf(file.status()) == EOPNOTSUPP) {
    hidden_path_ = NewHiddenPath();
    file = Descriptor::Open(hidden_path_, O_CREAT | O_EXCL | O_WRONLY, mode);
  }
  if (!file.ok()) return SystemError(*SystemErrorOf(file.status()), "cannot create " + path_);
  file_ = *std::move(file);
  return Ok();
}

std::string OutputFile::NewHiddenPath() const {
  std::array<char, 8> tag{};
  SystemRandom().Fill(tag);
  return fs::path(target_).replace_filename(".cipherfs-" + ToHex(View(tag)));
}

Status OutputFile::Write(std::string_view bytes) { return WriteAll(descriptor(), bytes, path_); }

Status OutputFile::Commit() {
  if (target_.empty()) return Ok();
  const std::string action = "cannot write to " + path_;
  // Otherwise a power cut could cost both the old content and the new.
  if (replaces_ && fdatasync(descriptor()) != 0) return SystemError(errno, action);
  if (hidden_path_.empty()) {
    // A link cannot replace a file, so that takes a hidden name and a rename.
    if (replaces_) hidden_path_ = NewHiddenPath();
    const std::string unnamed = "/proc/self/fd/" + std::to_string(descriptor());
    const std::string& name = replaces_ ? hidden_path_ : target_;
    if (linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      return SystemError(errno, action);
    }
  }
  if (close(file_.Release()) != 0) return SystemError(errno, action);
  if (!hidden_path_.empty() && rename(hidden_path_.c_str(), target_.c_str()) != 0) {
    return SystemError(errno, action);
  }
  hidden_path_.clear();
  return Ok();
}

}  // namespace cipherfs
