#pragma once

#include <linux/fuse.h>

#include <algorithm>
#include <cstring>
#include <string_view>

// A look at a request as the kernel sent it, for what libfuse does not pass on.

namespace cipherfs {

// Zeros stand for the fields that an older kernel does not send.
template <class Struct>
Struct LoadStruct(std::string_view bytes) {
  Struct result{};
  std::memcpy(&result, bytes.data(), std::min(bytes.size(), sizeof(result)));
  return result;
}

inline fuse_in_header HeaderOf(std::string_view request) {
  return LoadStruct<fuse_in_header>(request);
}

template <class Struct>
Struct ArgumentOf(std::string_view request) {
  return LoadStruct<Struct>(request.substr(std::min(request.size(), sizeof(fuse_in_header))));
}

}  // namespace cipherfs
