#include "storage/units/unit_store.h"

#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <string>

#include "storage/cas/cas.h"

namespace cipherfs {
namespace {

// A smaller unit is not worth the row that would remember it.
constexpr size_t kMinFingerprintedBytes = 4 * kKiB;

Status ReadExactly(const File& pack, uint64_t offset, MutableBytes out) {
  CFS_ASSIGN_OR_RETURN(const size_t size, pack.ReadAt(offset, out));
  return size == out.size() ? Ok() : Damage("the pack is cut short");
}

uint64_t FingerprintOf(std::span<const std::string_view> pieces) {
  thread_local const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(
      XXH3_createState(), XXH3_freeState);
  XXH3_64bits_reset(state.get());
  for (const std::string_view piece : pieces) {
    XXH3_64bits_update(state.get(), piece.data(), piece.size());
  }
  return XXH3_64bits_digest(state.get());
}

}  // namespace

UnitStore::UnitStore(Cas& cas, PackCatalog& catalog, MemoryBudget& memory, Random& random,
                     size_t writer_threads)
    : cas_(cas),
      catalog_(catalog),
      memory_(memory),
      random_(random),
      shared_(cas, catalog, memory, writers_),
      large_(cas, catalog, writers_),
      writers_(writer_threads) {}

StatusOr<Unit> UnitStore::Put(std::span<const std::string_view> pieces, uint32_t frame_shift,
                              UnitKind kind) {
  Unit unit{.frame_shift = frame_shift};
  for (const std::string_view piece : pieces) unit.size += static_cast<uint32_t>(piece.size());
  if (unit.size < kMinFingerprintedBytes) return Seal(pieces, unit, kind);

  const uint64_t fingerprint = FingerprintOf(pieces) + static_cast<uint64_t>(kind);
  if (const UnitPins::Carrier carrier(pins_); carrier.may_revive()) {
    const std::optional<Unit> twin = catalog_.FindFingerprint(fingerprint);
    if (twin && twin->size == unit.size && Holds(*twin, pieces)) {
      pins_.Pin(*twin);
      return *twin;
    }
  }
  CFS_ASSIGN_OR_RETURN(unit, Seal(pieces, unit, kind));
  catalog_.NoteFingerprint(fingerprint, unit);
  return unit;
}

bool UnitStore::Holds(const Unit& unit, std::span<const std::string_view> pieces) {
  std::string stored;
  size_t offset = 0;
  for (std::string_view piece : pieces) {
    for (; !piece.empty(); piece.remove_prefix(stored.size()), offset += stored.size()) {
      stored.resize(std::min(piece.size(), 128 * kKiB));
      // A dropped pack may be deleted at any time, so its units must gain no reference.
      if (!ReadFromLivePacks(unit, offset, stored, IfAbsent::kFail).ok() ||
          !piece.starts_with(stored))
        return false;
    }
  }
  return true;
}

StatusOr<Unit> UnitStore::Seal(std::span<const std::string_view> pieces, Unit unit, UnitKind kind) {
  unit.key = random_.NewKey();
  Buffer buffer = memory_.TakeForSealing(unit.sealed_size());
  unit.id = SealFrames(unit, pieces, buffer.data());
  pins_.Pin(unit);
  const std::string_view sealed(buffer.data(), unit.sealed_size());
  if (sealed.size() <= kMaxSharedUnitBytes) {
    CFS_RETURN_IF_ERROR(shared_.Add(unit.id, sealed, kind));
  } else {
    CFS_RETURN_IF_ERROR(large_.Add(
        unit.id, {.bytes = sealed, .owner = std::make_shared<Buffer>(std::move(buffer))}));
  }
  return unit;
}

Status UnitStore::Read(const Unit& unit, size_t offset, MutableBytes out, IfAbsent if_absent) {
  Status status = ReadFromLivePacks(unit, offset, out, IfAbsent::kFail);
  if (status.ok() || ReadFromDroppedPacks(unit, offset, out)) return Ok();
  return if_absent == IfAbsent::kFail ? status : ReadFromLivePacks(unit, offset, out, if_absent);
}

bool UnitStore::ReadFromDroppedPacks(const Unit& unit, size_t offset, MutableBytes out) {
  if (absent_ == nullptr) return false;
  return std::ranges::any_of(
      absent_->LocateInDroppedPacks(unit.id).value_or(UnitLocations()),
      [&](const UnitLocation& location) {
        return ReadFromPack(unit, location, offset, out, IfAbsent::kFail).ok();
      });
}

Status UnitStore::ReadFromLivePacks(const Unit& unit, size_t offset, MutableBytes out,
                                    IfAbsent if_absent) {
  const bool is_shared = unit.sealed_size() <= kMaxSharedUnitBytes;
  // A unit leaves memory only after its pack is in place, so memory must be asked first.
  const auto held = is_shared ? shared_.Find(unit.id) : large_.Find(unit.id);
  if (held && held->bytes.size() == unit.sealed_size()) {
    return OpenFrames(unit, offset, out, [&](size_t at, MutableBytes scratch) {
      return held->bytes.substr(at, scratch.size());
    });
  }
  // Repacking can take a pack away between the two steps.
  Status status;
  for (UnitLocations tried;;) {
    CFS_ASSIGN_OR_RETURN(UnitLocations locations, Locate(unit));
    if (locations.empty()) {
      const std::string message = "no recorded pack holds unit " + unit.id.Hex();
      if (absent_ == nullptr || !absent_->is_shared()) return Damage(message);
      return Fail(Failure::kUnreachable, message + "; sync the device that has it");
    }
    if (locations == tried) return status;
    for (const UnitLocation& location : locations) {
      status = ReadFromPack(unit, location, offset, out, if_absent);
      if (status.ok()) return status;
    }
    tried = std::move(locations);
  }
}

StatusOr<UnitLocations> UnitStore::Locate(const Unit& unit) {
  if (unit.sealed_size() > kMaxSharedUnitBytes) return UnitLocations{{.pack = unit.id}};
  return catalog_.Locate(unit.id);
}

StatusOr<std::shared_ptr<const File>> UnitStore::OpenPack(const Digest& pack) {
  auto leaf = cas_.OpenLeaf({.digest = pack});
  if (SystemErrorOf(leaf.status()) != ENOENT) return leaf;
  if (absent_ == nullptr) return Damage("pack " + pack.Hex() + " is missing");
  return nullptr;
}

Status UnitStore::ReadPack(const Digest& pack, uint64_t offset, MutableBytes out) {
  CFS_ASSIGN_OR_RETURN(const auto file, OpenPack(pack));
  return file ? ReadExactly(*file, offset, out)
              : absent_->Read(pack, offset, out, IfAbsent::kFetch);
}

Status UnitStore::ReadFromPack(const Unit& unit, const UnitLocation& location, size_t offset,
                               MutableBytes out, IfAbsent if_absent) {
  CFS_ASSIGN_OR_RETURN(const auto file, OpenPack(location.pack));
  if (!file) return ReadFromAbsentPack(unit, location, offset, out, if_absent);
  const Status status = OpenFrames(
      unit, offset, out, [&](size_t at, MutableBytes scratch) -> StatusOr<std::string_view> {
        CFS_RETURN_IF_ERROR(ReadExactly(*file, location.offset + at, scratch));
        return View(scratch);
      });
  return FailureOf(status) == Failure::kDamage ? Annotate(status, file->path()) : status;
}

Status UnitStore::ReadFromAbsentPack(const Unit& unit, const UnitLocation& location, size_t offset,
                                     MutableBytes out, IfAbsent if_absent) {
  // All the frames at once, so that they take one request.
  const SealedSpan span = unit.FramesOf(offset, out.size());
  const Buffer buffer = memory_.TakeRegardless(span.size);
  const MutableBytes sealed(buffer.data(), span.size);
  CFS_RETURN_IF_ERROR(
      absent_->Read(location.pack, location.offset + span.offset, sealed, if_absent));
  Status status = OpenFrames(unit, offset, out, [&](size_t at, MutableBytes scratch) {
    return View(sealed).substr(at - span.offset, scratch.size());
  });
  if (!status.ok()) absent_->Distrust(location.pack, location.offset + span.offset, span.size);
  return status;
}

}  // namespace cipherfs
