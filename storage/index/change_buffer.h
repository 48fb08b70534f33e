#pragma once

#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_set.h>

#include <array>
#include <cstddef>
#include <functional>
#include <memory_resource>
#include <optional>
#include <string_view>
#include <vector>

#include "storage/base/mutex.h"

namespace cipherfs {

// The latest change to each key. Rows live in an arena, which is dense and freed at once. A hash
// table serves lookups and overwrites. The keys that share a first byte are put in order only when
// a cursor reaches them, which for most is when they are written, in the background. Const calls
// may run concurrently.
class ChangeBuffer {
 public:
  struct Change {
    std::string_view key;
    char* value_data = nullptr;
    size_t value_size = 0;
    size_t value_capacity = 0;
    bool deleted = false;

    std::string_view value() const { return {value_data, value_size}; }
  };
  class Cursor;

  // Null if the key has not changed.
  const Change* Find(std::string_view key) const;
  // No value records a deletion.
  void Set(std::string_view key, std::optional<std::string_view> value);

  bool empty() const { return by_key_.empty(); }
  size_t memory_bytes() const;

 private:
  static std::string_view KeyOf(std::string_view key) { return key; }
  static std::string_view KeyOf(const Change* change) { return change->key; }

  template <class Result, class Operation>
  struct OnKeys {
    using is_transparent = void;
    template <class... Operands>
    Result operator()(const Operands&... operands) const {
      return Operation{}(KeyOf(operands)...);
    }
  };
  using Ordered = absl::btree_set<Change*, OnKeys<bool, std::less<>>>;
  struct Table {
    Ordered ordered;
    std::vector<Change*> newcomers;
  };
  static constexpr size_t kTables = 256;

  void* Allocate(size_t size, size_t alignment);
  const Ordered& InOrder(size_t table) const;

  std::pmr::monotonic_buffer_resource arena_;
  size_t arena_bytes_ = 0;
  absl::flat_hash_set<Change*, OnKeys<size_t, std::hash<std::string_view>>,
                      OnKeys<bool, std::equal_to<>>>
      by_key_;
  mutable Mutex ordering_mutex_;
  mutable std::array<Table, kTables> tables_;  // By the key's first byte.
};

// Goes in order through the changes whose keys start with `prefix`, from `begin` on, which must
// start with it too. Set() invalidates it.
class ChangeBuffer::Cursor {
 public:
  explicit Cursor(const ChangeBuffer& buffer, std::string_view prefix = {},
                  std::string_view begin = {});

  // Null at the end.
  const Change* current() const;
  void Advance();

 private:
  void SkipEndedTables();

  const ChangeBuffer& buffer_;
  std::string_view prefix_;
  size_t table_;
  const Ordered* ordered_;
  Ordered::const_iterator at_;
};

}  // namespace cipherfs
