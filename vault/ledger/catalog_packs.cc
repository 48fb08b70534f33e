// Catalog's half that knows where units are.

#include <string>
#include <vector>

#include "vault/ledger/catalog.h"
#include "vault/tree/packs.h"
#include "vault/tree/rows.h"

namespace cipherfs {
namespace {

constexpr size_t kUnitSizeOffset = Digest::kSize + SecretKey::kSize;
constexpr size_t kFingerprintRowBytes = kUnitSizeOffset + sizeof(uint32_t) + 1;

// For a unit that may have no holder.
StatusOr<bool> MayNameAgain(const Tree& tree, const Unit& unit) {
  UnitLocations homes = {{.pack = unit.id}};
  if (unit.sealed_size() <= kMaxSharedUnitBytes) {
    CFS_ASSIGN_OR_RETURN(homes, LocateUnit(tree, unit.id));
  } else {
    // A pack's file can outlast its record, and then goes without notice.
    CFS_ASSIGN_OR_RETURN(const auto recorded,
                         tree.index().Get(rows::Key(rows::kPack, unit.id.view())));
    if (!recorded) return false;
  }
  for (const UnitLocation& home : homes) {
    CFS_ASSIGN_OR_RETURN(const bool condemned, WasEverCondemned(tree, home.pack));
    if (!condemned) return true;
  }
  return homes.empty();
}

std::string FingerprintKey(uint64_t fingerprint) {
  std::string key = rows::Key(rows::kFingerprint);
  AppendBigEndian(fingerprint, key);
  return key;
}

}  // namespace

pb::Locator LocatorOf(const Digest& pack, const std::vector<PackedUnit>& units, UnitKind kind) {
  pb::Locator locator;
  locator.set_holds_pages(kind == UnitKind::kMapPage);
  locator.set_pack(std::string(pack.view()));
  for (const PackedUnit& unit : units) {
    locator.mutable_units()->append(unit.id.view());
    locator.add_sealed_sizes(unit.sealed_size);
  }
  return locator;
}

Status Catalog::RecordPack(const Digest& pack, const std::vector<PackedUnit>& units,
                           UnitKind kind) {
  const pb::Locator locator = LocatorOf(pack, units, kind);
  return Write([&](Transaction& transaction) {
    *transaction.Add().mutable_locator() = locator;
    return transaction.Commit();
  });
}

StatusOr<UnitLocations> Catalog::Locate(const Digest& unit) {
  const auto locate = [&](Tree& tree) { return LocateUnit(tree, unit); };
  StatusOr<UnitLocations> found = Read(locate);
  return !found.ok() && heal_ && heal_() ? Read(locate) : found;
}

std::vector<PackSummary> Catalog::TakePackChanges() {
  const MutexLock lock(mutex_);
  if (!pack_changes_) tree_->WatchPacks(&pack_changes_.emplace());
  return std::exchange(*pack_changes_, {});
}

void Catalog::NoteFingerprint(uint64_t fingerprint, const Unit& unit) {
  std::string row(unit.id.view());
  row.append(unit.key.Reveal().data(), SecretKey::kSize);
  AppendBigEndian(unit.size, row);
  row.push_back(static_cast<char>(unit.frame_shift));
  ++demands_;
  const MutexLock lock(mutex_);
  index_.Put(FingerprintKey(fingerprint), row);
}

std::optional<Unit> Catalog::FindFingerprint(uint64_t fingerprint) {
  return Read([&](Tree& tree) -> std::optional<Unit> {
    const auto found = tree.index().Get(FingerprintKey(fingerprint)).value_or(std::nullopt);
    if (!found || found->size() != kFingerprintRowBytes) return std::nullopt;
    const std::string_view row = *found;
    Unit unit{.id = *Digest::From(row.substr(0, Digest::kSize)),
              .key = *SecretKey::From(row.substr(Digest::kSize, SecretKey::kSize)),
              .size = LoadBigEndian<uint32_t>(&row[kUnitSizeOffset]),
              .frame_shift = static_cast<uint8_t>(row.back())};
    return MayNameAgain(tree, unit).value_or(false) ? std::optional(unit) : std::nullopt;
  });
}

Status Catalog::ForgetFingerprints(const UnitTags& units,
                                   absl::FunctionRef<Status()> between_turns) {
  constexpr size_t kRowsPerTurn = 2048;
  for (std::optional<std::string> from = ""; from && !units.empty();) {
    CFS_RETURN_IF_ERROR(ReadInTurn([&](Tree&) -> Status {
      std::vector<std::string> stale;
      size_t seen = 0;
      const std::string start = *std::exchange(from, std::nullopt);
      CFS_RETURN_IF_ERROR(
          index_.Scan(rows::Key(rows::kFingerprint), start, [&](auto key, auto row) {
            if (++seen > kRowsPerTurn) {
              from = key;
            } else if (row.size() != kFingerprintRowBytes || units.contains(TagOf(row))) {
              stale.emplace_back(key);
            }
            return !from;
          }));
      for (const std::string& key : stale) index_.Delete(key);
      return Ok();
    }));
    CFS_RETURN_IF_ERROR(between_turns());
  }
  return Ok();
}

}  // namespace cipherfs
