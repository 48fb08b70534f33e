#include "vault/tree/tenancies.h"

#include "vault/tree/rows.h"

namespace cipherfs {
namespace {

// node | is a directory | wall seconds | wall nanoseconds
constexpr size_t kSecondsOffset = rows::kIdBytes + 1;
constexpr size_t kNanosOffset = kSecondsOffset + sizeof(uint64_t);
constexpr size_t kRowBytes = kNanosOffset + sizeof(uint32_t);
constexpr size_t kNameOffset = 1 + rows::kIdBytes;
constexpr size_t kKeyTailBytes = 1 + rows::kIdBytes;

StatusOr<Tenancy> ParseTenancy(NodeId directory, std::string_view key, std::string_view row) {
  if (row.size() != kRowBytes || key.size() < kNameOffset + kKeyTailBytes) return DamagedRow();
  return Tenancy{
      .node = rows::LoadId<NodeId>(row),
      .directory = directory,
      .placed = rows::LastReversedId<RecordId>(key),
      .wall = {.seconds = static_cast<int64_t>(LoadBigEndian<uint64_t>(&row[kSecondsOffset])),
               .nanos = LoadBigEndian<uint32_t>(&row[kNanosOffset])},
      .is_directory = row[rows::kIdBytes] != 0};
}

}  // namespace

void SaveTenancy(const pb::Record& place, Index& index) {
  std::string row = rows::Encoded(NodeOf(place.node()));
  row.push_back(S_ISDIR(place.place().type()) ? 1 : 0);
  AppendBigEndian(static_cast<uint64_t>(place.wall().seconds()), row);
  AppendBigEndian(place.wall().nanos(), row);
  index.Put(rows::Key(rows::kTenancy, NodeOf(place.place().directory()), place.place().name(),
                      rows::kNul, rows::Reversed(IdOf(place.id()))),
            row);
}

Status ScanTenancies(const Index& index, NodeId directory, std::string_view name, RecordId newest,
                     absl::FunctionRef<StatusOr<bool>(const Tenancy&)> visit) {
  const std::string prefix = rows::Key(rows::kTenancy, directory, name, rows::kNul);
  return ScanRows(index, prefix, prefix + rows::Encoded(rows::Reversed(newest)),
                  [&](std::string_view key, std::string_view row) -> StatusOr<bool> {
                    CFS_ASSIGN_OR_RETURN(const Tenancy tenancy, ParseTenancy(directory, key, row));
                    return visit(tenancy);
                  });
}

Status ScanAllTenancies(
    const Index& index, NodeId directory, std::string_view first,
    absl::FunctionRef<StatusOr<bool>(std::string_view name, const Tenancy&)> visit) {
  std::string from = rows::Key(rows::kTenancy, directory, first);
  // That means "after this name", but in these keys a NUL follows every name.
  if (first.ends_with('\0')) from.back() = '\1';
  return ScanRows(index, rows::Key(rows::kTenancy, directory), from,
                  [&](std::string_view key, std::string_view row) -> StatusOr<bool> {
                    CFS_ASSIGN_OR_RETURN(const Tenancy tenancy, ParseTenancy(directory, key, row));
                    key.remove_suffix(kKeyTailBytes);
                    return visit(key.substr(kNameOffset), tenancy);
                  });
}

}  // namespace cipherfs
