#pragma once

#include <absl/strings/cord.h>

#include "storage/base/status.h"

namespace cipherfs {

inline constexpr absl::string_view kWriteDeniedTag = "cipherfs/write-denied";
inline constexpr absl::string_view kStoreFullTag = "cipherfs/store-full";

// Marks a store's failure as a refusal of access, as by a read-only disk, that no retry changes.
inline Status MarkWriteDenied(Status status) {
  status.SetPayload(kWriteDeniedTag, absl::Cord());
  return status;
}

// Meaningful for the result of Store::Create, Put or Remove.
inline bool IsWriteDenied(const Status& status) {
  return status.GetPayload(kWriteDeniedTag).has_value();
}

// Marks a failure of Store::Put as a lack of space or quota.
inline Status MarkStoreFull(Status status) {
  status.SetPayload(kStoreFullTag, absl::Cord());
  return status;
}

inline bool IsStoreFull(const Status& status) {
  return status.GetPayload(kStoreFullTag).has_value();
}

}  // namespace cipherfs
