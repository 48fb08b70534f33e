#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <utility>

#include "storage/base/memory_budget.h"
#include "storage/base/worker_pool.h"
#include "storage/crypto/random.h"
#include "storage/units/frames.h"
#include "storage/units/large_packs.h"
#include "storage/units/shared_packs.h"
#include "storage/units/unit_pins.h"

namespace cipherfs {

class File;

enum class IfAbsent : uint8_t { kFetch, kFail };

// Answers for the packs that are not in the CAS. Thread-safe.
class AbsentPacks {
 public:
  virtual ~AbsentPacks() = default;
  // Fills `out`, with bytes that matched a signed digest when they were fetched.
  virtual Status Read(const Digest& pack, uint64_t offset, MutableBytes out,
                      IfAbsent if_absent) = 0;
  // Forgets what it keeps of these bytes, which have turned out to be damaged.
  virtual void Distrust(const Digest& pack, uint64_t offset, size_t size) = 0;
  // The copies of `unit` in packs that are dropped, but whose files have not been deleted.
  virtual StatusOr<UnitLocations> LocateInDroppedPacks(const Digest& unit) = 0;
  // Whether other devices record packs, so that a unit with no location may yet get one.
  virtual bool is_shared() const = 0;
};

// Seals plaintext into units and reads ranges of them back, from memory or from their packs.
// Thread-safe.
class UnitStore {
 public:
  UnitStore(Cas& cas, PackCatalog& catalog, MemoryBudget& memory, Random& random,
            size_t writer_threads);

  // Seals the concatenation of `pieces`, 1 to kMaxUnitBytes bytes, under a fresh key. The unit is
  // readable at once; see shared() and large() for when it is durable. If a unit is known to hold
  // the same bytes, returns that one instead. Pins the result.
  StatusOr<Unit> Put(std::span<const std::string_view> pieces, uint32_t frame_shift,
                     UnitKind kind = UnitKind::kContent);

  // Fills `out` with authenticated plaintext. A unit that is missing or altered is Damage.
  Status Read(const Unit& unit, size_t offset, MutableBytes out,
              IfAbsent if_absent = IfAbsent::kFetch);

  // Fills `out` from a pack, wherever it is. The caller must verify the bytes.
  Status ReadPack(const Digest& pack, uint64_t offset, MutableBytes out);
  // Empty for a unit that is in no pack yet.
  StatusOr<UnitLocations> Locate(const Unit& unit);
  // Before any other thread starts. `absent` must outlive the reads.
  void SetAbsentPacks(AbsentPacks& absent) { absent_ = &absent; }

  SharedPacks& shared() { return shared_; }
  LargePacks& large() { return large_; }
  UnitPins& pins() { return pins_; }

 private:
  StatusOr<Unit> Seal(std::span<const std::string_view> pieces, Unit unit, UnitKind kind);
  Status ReadFromLivePacks(const Unit& unit, size_t offset, MutableBytes out, IfAbsent if_absent);
  bool ReadFromDroppedPacks(const Unit& unit, size_t offset, MutableBytes out);
  bool Holds(const Unit& unit, std::span<const std::string_view> pieces);
  Status ReadFromPack(const Unit& unit, const UnitLocation& location, size_t offset,
                      MutableBytes out, IfAbsent if_absent);
  Status ReadFromAbsentPack(const Unit& unit, const UnitLocation& location, size_t offset,
                            MutableBytes out, IfAbsent if_absent);
  // Null if AbsentPacks must answer.
  StatusOr<std::shared_ptr<const File>> OpenPack(const Digest& pack);

  Cas& cas_;
  PackCatalog& catalog_;
  MemoryBudget& memory_;
  Random& random_;
  AbsentPacks* absent_ = nullptr;
  UnitPins pins_;
  SharedPacks shared_;
  LargePacks large_;
  WorkerPool writers_;  // Last, so that its jobs end before what they use.
};

}  // namespace cipherfs
