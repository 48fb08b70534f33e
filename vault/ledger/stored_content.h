#pragma once

#include <utility>

#include "vault/content/file_content.h"
#include "vault/tree/records.pb.h"

namespace cipherfs {

inline StoredContent FromProto(const pb::Content& content) {
  return {.size = content.size(),
          .data_bytes = content.data_bytes(),
          .map = content.map(),
          .tail = content.tail()};
}

inline pb::Content ToProto(StoredContent content) {
  pb::Content result;
  result.set_size(content.size);
  result.set_data_bytes(content.data_bytes);
  result.set_map(std::move(content.map));
  result.set_tail(std::move(content.tail));
  return result;
}

}  // namespace cipherfs
