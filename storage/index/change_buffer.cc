#include "storage/index/change_buffer.h"

#include <algorithm>
#include <memory>

namespace cipherfs {
namespace {

size_t TableOf(std::string_view key) {
  return key.empty() ? 0 : static_cast<unsigned char>(key[0]);
}

}  // namespace

const ChangeBuffer::Change* ChangeBuffer::Find(std::string_view key) const {
  if (empty()) return nullptr;
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? nullptr : *found;
}

void ChangeBuffer::Set(std::string_view key, std::optional<std::string_view> value) {
  Change& change = **by_key_.lazy_emplace(key, [&](const auto& emplace) {
    auto* added =
        std::construct_at(static_cast<Change*>(Allocate(sizeof(Change), alignof(Change))));
    auto* key_data = static_cast<char*>(Allocate(key.size(), 1));
    key.copy(key_data, key.size());
    added->key = {key_data, key.size()};
    tables_[TableOf(key)].newcomers.push_back(added);
    emplace(added);
  });

  const std::string_view bytes = value.value_or("");
  if (bytes.size() > change.value_capacity) {
    // Doubling bounds what a value that keeps growing leaves behind in the arena.
    change.value_capacity = std::max(bytes.size(), 2 * change.value_capacity);
    change.value_data = static_cast<char*>(Allocate(change.value_capacity, 1));
  }
  bytes.copy(change.value_data, bytes.size());
  change.value_size = bytes.size();
  change.deleted = !value.has_value();
}

size_t ChangeBuffer::memory_bytes() const {
  if (empty()) return 0;  // In newer Abseil even an empty table has a capacity.
  constexpr size_t kHashSlotBytes = sizeof(void*) + 1;
  constexpr size_t kOrderSlotBytes = 2 * sizeof(void*);  // Either container is at least half full.
  return arena_bytes_ + (by_key_.capacity() * kHashSlotBytes) + (by_key_.size() * kOrderSlotBytes);
}

void* ChangeBuffer::Allocate(size_t size, size_t alignment) {
  arena_bytes_ += size + (alignment / 2);  // The padding, on average.
  return arena_.allocate(size, alignment);
}

const ChangeBuffer::Ordered& ChangeBuffer::InOrder(size_t table) const {
  const MutexLock lock(ordering_mutex_);
  auto& [ordered, newcomers] = tables_[table];
  std::ranges::sort(newcomers, ordered.key_comp());
  ordered.insert(newcomers.begin(), newcomers.end());
  newcomers = std::vector<Change*>();
  return ordered;
}

ChangeBuffer::Cursor::Cursor(const ChangeBuffer& buffer, std::string_view prefix,
                             std::string_view begin)
    : buffer_(buffer),
      prefix_(prefix),
      table_(TableOf(begin)),
      ordered_(&buffer.InOrder(table_)),
      at_(ordered_->lower_bound(begin)) {
  SkipEndedTables();
}

const ChangeBuffer::Change* ChangeBuffer::Cursor::current() const {
  return at_ != ordered_->end() && (*at_)->key.starts_with(prefix_) ? *at_ : nullptr;
}

void ChangeBuffer::Cursor::Advance() {
  ++at_;
  SkipEndedTables();
}

void ChangeBuffer::Cursor::SkipEndedTables() {
  while (at_ == ordered_->end() && prefix_.empty() && table_ + 1 < kTables) {
    ordered_ = &buffer_.InOrder(++table_);
    at_ = ordered_->begin();
  }
}

}  // namespace cipherfs
