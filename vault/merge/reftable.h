#pragma once

// The ref records of git's reftable files (https://git-scm.com/docs/reftable).

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace cipherfs {

struct ReftableRecord {
  uint64_t update_index = 0;
  std::string digest = {};  // The object id, in binary. Empty for a symbolic or a deleted ref.
  bool is_symbolic = false;

  bool is_deleted() const { return digest.empty() && !is_symbolic; }
};

// One table, or a stack of tables in which the later records have replaced the earlier.
struct Reftable {
  size_t digest_size = 20;
  uint64_t max_update_index = 0;
  std::map<std::string, ReftableRecord, std::less<>> refs = {};
  size_t memory_bytes = 0;  // An estimate for `refs`, kept by ParseReftable.
};

// Adds the table in `bytes` on top of `stack`. Returns false if it is malformed, or if the
// stack would take more than 16 MiB of memory.
bool ParseReftable(std::string_view bytes, Reftable& stack);

// Each ref must have a digest, and gets `table.max_update_index`. There must be at least one.
std::string EncodeReftable(const Reftable& table);

}  // namespace cipherfs
