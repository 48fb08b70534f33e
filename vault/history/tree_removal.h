#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "vault/tree/transaction.h"

namespace cipherfs {

// rm -rf, a few names at a time.
class TreeRemoval {
 public:
  void Add(Location location) { stack_.push_back({std::move(location)}); }
  bool done() const { return stack_.empty(); }
  Status Step(Transaction& transaction);

 private:
  struct Pending {
    Location location;
    std::string after = {};  // Within it, if it is a directory.
  };

  std::vector<Pending> stack_;
  uint32_t delete_operation_ = 0;
};

}  // namespace cipherfs
