#pragma once

#include <stdexcept>
#include <string>

namespace libcipherfs {

// What every call throws when it fails. what() says what failed, on what, and what to do next.
class Error : public std::runtime_error {
 public:
  // The numbers are the exit codes of the cipherfs command.
  enum class Kind {
    kOther = 1,
    kBadInput = 2,
    kDamage = 3,
    kNoSuchKey = 4,
    kUnreachable = 5,  // The content is not on this device, and no store gave it.
    kNotPermitted = 6,
    kNotAVault = 10,
    kInUse = 11,  // It is mounted, or another program has it open.
    kWrongPassword = 12,
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

}  // namespace libcipherfs
