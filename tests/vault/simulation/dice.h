#pragma once

#include <cstdint>
#include <random>

namespace cipherfs {

// Random choices that are the same with every standard library, unlike its distributions.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  uint64_t Seed() { return engine_(); }
  uint64_t Below(uint64_t limit) { return engine_() % limit; }
  bool OneIn(uint64_t count) { return Below(count) == 0; }
  // `items` must not be empty.
  template <class Items>
  auto& Pick(Items& items) {
    return items[Below(items.size())];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace cipherfs
