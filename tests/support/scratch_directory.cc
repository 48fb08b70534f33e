#include "tests/support/scratch_directory.h"

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

namespace cipherfs {

namespace fs = std::filesystem;

ScratchDirectory::ScratchDirectory()
    : path_(fs::canonical(fs::temp_directory_path()) / "cipherfs-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::system_error(errno, std::generic_category());
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace cipherfs
