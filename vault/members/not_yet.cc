#include "vault/members/not_yet.h"

#include <absl/strings/cord.h>

namespace cipherfs {
namespace {

constexpr absl::string_view kPayload = "cipherfs/not-yet";

}  // namespace

Status NotYet(Status refusal) {
  refusal.SetPayload(kPayload, absl::Cord());
  return refusal;
}

bool IsNotYet(const Status& status) { return status.GetPayload(kPayload).has_value(); }

}  // namespace cipherfs
