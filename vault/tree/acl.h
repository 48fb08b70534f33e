#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// POSIX access control lists, in the form that Linux gives them as extended attributes. The kernel
// enforces them; keeping them in step with the mode is left to the file system.

namespace cipherfs {

class Acl {
 public:
  // Empty unless `bytes` is a list with an entry each for the owner, the group and others.
  static std::optional<Acl> Parse(std::string_view bytes);

  // The nine bits that the list implies.
  uint32_t permissions() const;
  void SetPermissions(uint32_t permissions);
  // Whether it says more than a mode can.
  bool is_extended() const;
  const std::string& bytes() const { return bytes_; }

 private:
  explicit Acl(std::string_view bytes) : bytes_(bytes) {}

  std::string bytes_;
  // Where the bits of each class are. The mask, if any, stands for the group.
  size_t owner_ = 0;
  size_t group_ = 0;
  size_t others_ = 0;
};

}  // namespace cipherfs
