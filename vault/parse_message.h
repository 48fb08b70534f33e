#pragma once

#include <google/protobuf/message_lite.h>

#include <string_view>

namespace cipherfs {

// False if `bytes` is not such a message. The caller must have bounded its length.
[[nodiscard]] inline bool ParseMessage(std::string_view bytes,
                                       google::protobuf::MessageLite& message) {
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

}  // namespace cipherfs
