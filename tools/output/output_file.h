#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "storage/base/status.h"
#include "tools/system/descriptor.h"

namespace cipherfs {

// A file that appears, or replaces the old one, only when it is committed. Until then it has no
// name, so even SIGKILL leaves nothing behind. Where the file system cannot do that, it has a
// hidden name that the destructor removes. A device or a pipe is simply written to.
class OutputFile {
 public:
  static StatusOr<std::unique_ptr<OutputFile>> Create(const std::string& path);
  ~OutputFile();

  Status Write(std::string_view bytes);
  Status Commit();

  int descriptor() const { return file_.get(); }

 private:
  explicit OutputFile(std::string path) : path_(std::move(path)) {}
  Status OpenTemporary(mode_t mode);
  std::string NewHiddenPath() const;

  const std::string path_;
  std::string target_;  // With links resolved; empty for a device or a pipe.
  std::string hidden_path_;
  bool replaces_ = false;
  Descriptor file_;
};

}  // namespace cipherfs
