#pragma once

#include <absl/functional/function_ref.h>

#include <string>
#include <string_view>

#include "vault/tree/tree_view.h"

// Everything that a directory has ever held, by name.
namespace cipherfs {

// A Place, as seen from the name that it gave. It may have ended long ago.
struct Tenancy {
  NodeId node;
  NodeId directory;
  RecordId placed;
  Timestamp wall;
  bool is_directory = false;
};

inline constexpr RecordId kLastRecordId{.time = ~uint64_t{0}, .log = ~uint64_t{0}};

void SaveTenancy(const pb::Record& place, Index& index);

// Both go on until `visit` returns false.
// The tenancies of one name, from `newest` back.
Status ScanTenancies(const Index& index, NodeId directory, std::string_view name, RecordId newest,
                     absl::FunctionRef<StatusOr<bool>(const Tenancy&)> visit);
// The same for each name from `first` on, in order.
Status ScanAllTenancies(
    const Index& index, NodeId directory, std::string_view first,
    absl::FunctionRef<StatusOr<bool>(std::string_view name, const Tenancy&)> visit);

}  // namespace cipherfs
