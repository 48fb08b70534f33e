#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstddef>
#include <list>
#include <memory>
#include <utility>

namespace cipherfs {

// Keeps the most recently used values up to a total weight. Not thread-safe.
template <class Key, class Value>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  std::shared_ptr<Value> Find(const Key& key) {
    const auto found = slots_.find(key);
    if (found == slots_.end()) return nullptr;
    order_.splice(order_.begin(), order_, found->second);
    return found->second->value;
  }

  void Insert(const Key& key, std::shared_ptr<Value> value, size_t weight = 1) {
    const auto [slot, inserted] = slots_.try_emplace(key);
    if (inserted) {
      slot->second = order_.insert(order_.begin(), Slot{.key = key});
    } else {
      order_.splice(order_.begin(), order_, slot->second);
    }
    weight_ += weight - std::exchange(slot->second->weight, weight);
    slot->second->value = std::move(value);
    while (weight_ > capacity_ && order_.size() > 1) Erase(order_.back().key);
  }

  // Returns whether there was such a value.
  bool Erase(const Key& key) {
    const auto slot = slots_.extract(key);
    if (!slot) return false;
    weight_ -= slot.mapped()->weight;
    order_.erase(slot.mapped());
    return true;
  }

  void Clear() {
    slots_.clear();
    order_.clear();
    weight_ = 0;
  }

 private:
  struct Slot {
    Key key;
    std::shared_ptr<Value> value = nullptr;
    size_t weight = 0;
  };

  size_t capacity_;
  size_t weight_ = 0;
  std::list<Slot> order_;  // Newest first.
  absl::flat_hash_map<Key, typename std::list<Slot>::iterator> slots_;
};

}  // namespace cipherfs
