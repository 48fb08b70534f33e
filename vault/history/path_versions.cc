#include "vault/history/path_versions.h"

#include <utility>

#include "vault/tree/rows.h"
#include "vault/tree/versions.h"

namespace cipherfs {
namespace {

using Part = VersionCursor::Part;

// The versions older than `end`, less the newest of them if another range has it.
struct Range {
  VersionId end = kLastVersionId;
  bool skips_newest = false;
};

RecordId JustBefore(RecordId id) { return {id.log == 0 ? id.time - 1 : id.time, id.log - 1}; }

StatusOr<std::optional<Range>> RangeUnderTheName(Tree& tree, const Tenancy& tenancy,
                                                 const PastName& name) {
  CFS_ASSIGN_OR_RETURN(const TenancyEnd end, EndOf(tree, tenancy, name));
  if (end.came_back) return Range{end.came_back->As<VersionId>(), true};
  return end.left && !end.was_last ? Range{end.left->As<VersionId>()} : Range{};
}

StatusOr<std::optional<Range>> EarlierRange(Tree& tree, const Tenancy& tenancy,
                                            const PastName& name, Earlier earlier) {
  if (tenancy.placed == tenancy.node.As<RecordId>()) return std::nullopt;
  RecordId first = tenancy.placed;
  CFS_RETURN_IF_ERROR(tree.ScanRecords(tenancy.node, {}, [&](const pb::Record& record) {
    if (!name.Is(record.place().directory(), record.place().name())) return true;
    first = IdOf(record.id());
    return false;
  }));
  if (earlier == Earlier::kOfAllFiles && first != tenancy.placed) return std::nullopt;
  return Range{first.As<VersionId>(), true};
}

// Reads on within the cursor's tenancy, and returns whether that is done.
StatusOr<bool> ReadTenancy(Tree& tree, const Tenancy& tenancy, const PastName& name,
                           Earlier earlier, size_t limit, VersionCursor& cursor,
                           std::vector<PathVersion>& versions) {
  // The first version older than the tenancy is the one that the file came with.
  const auto is_last = [&](VersionId id) {
    return cursor.part == Part::kUnderTheName && id.As<RecordId>() < tenancy.placed;
  };
  if (tenancy.is_directory || (cursor.after && is_last(*cursor.after))) return true;
  std::optional<Range> range;
  if (cursor.after) {
    range = Range{*cursor.after};
  } else {
    CFS_ASSIGN_OR_RETURN(range, cursor.part == Part::kUnderTheName
                                    ? RangeUnderTheName(tree, tenancy, name)
                                    : EarlierRange(tree, tenancy, name, earlier));
  }
  if (!range) return true;

  bool done = true;
  CFS_RETURN_IF_ERROR(ScanVersions(
      tree.index(), tenancy.node, range->end, [&](VersionId id, pb::VersionSummary& summary) {
        cursor.after = id;
        if (!std::exchange(range->skips_newest, false)) {
          versions.push_back({tenancy, id, std::move(summary), cursor});
        }
        if (is_last(id)) return false;
        done = versions.size() < limit;
        return done;
      }));
  return done;
}

}  // namespace

std::string VersionCursor::Encode() const {
  std::string bytes(1, static_cast<char>(part));
  tenancy.AppendTo(bytes);
  if (after) after->AppendTo(bytes);
  return bytes;
}

std::optional<VersionCursor> VersionCursor::Decode(std::string_view bytes) {
  constexpr size_t kShortBytes = 1 + rows::kIdBytes;
  if ((bytes.size() != kShortBytes && bytes.size() != kShortBytes + rows::kIdBytes) ||
      static_cast<Part>(bytes[0]) > Part::kEnd) {
    return std::nullopt;
  }
  VersionCursor cursor{.part = static_cast<Part>(bytes[0]),
                       .tenancy = rows::LoadId<RecordId>(bytes.substr(1))};
  if (bytes.size() > kShortBytes) cursor.after = rows::LoadId<VersionId>(bytes.substr(kShortBytes));
  return cursor;
}

StatusOr<PathVersions> ReadPathVersions(Tree& tree, const PastName& name, Earlier earlier,
                                        size_t steps, VersionCursor& cursor) {
  PathVersions found;
  if (cursor.part == Part::kEnd) return found;
  const bool only_one = cursor.part == Part::kEarlier && earlier == Earlier::kOfTheLastFile;
  CFS_ASSIGN_OR_RETURN(const std::vector<Tenancy> tenancies,
                       TenanciesOf(tree, name, cursor.tenancy, only_one ? 1 : steps));
  for (const Tenancy& tenancy : tenancies) {
    if (found.versions.size() >= steps) return found;
    if (tenancy.placed != cursor.tenancy) cursor = {cursor.part, tenancy.placed};
    if (cursor.part == Part::kUnderTheName && !cursor.after) found.tenancies.push_back(tenancy);
    CFS_ASSIGN_OR_RETURN(const bool done,
                         ReadTenancy(tree, tenancy, name, earlier, steps, cursor, found.versions));
    if (!done) return found;
    cursor = {cursor.part, JustBefore(tenancy.placed)};
  }
  if (only_one || tenancies.size() < steps) {
    cursor = {cursor.part == Part::kUnderTheName ? Part::kEarlier : Part::kEnd};
  }
  return found;
}

}  // namespace cipherfs
