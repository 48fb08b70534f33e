#pragma once

#include <cerrno>
#include <system_error>

namespace cipherfs {

// Returns the result of a system call, or throws its errno if it is negative.
inline int ThrowOnError(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

}  // namespace cipherfs
