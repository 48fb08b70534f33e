#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cipherfs {

struct S3ListPage {
  struct Object {
    std::string key;
    uint64_t size = 0;
    bool is_archived = false;
  };

  std::vector<Object> objects;
  std::string next_token;  // Empty on the last page only.
};

// The answer to ListObjectsV2. Nullopt unless it is whole and says whether and where it goes on.
std::optional<S3ListPage> ParseS3ListPage(std::string_view xml);

// As the server wrote them, or empty.
struct S3Error {
  std::string code;
  std::string message;
  std::string region;
};

S3Error ParseS3Error(std::string_view xml);

}  // namespace cipherfs
