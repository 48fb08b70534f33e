#pragma once

#include <functional>
#include <string>

#include "vault/sync/pack_transfers.h"

namespace cipherfs {

// Reads back all that a surveyed store and this device both hold. What is not right there is
// reported, and taken out of the store's holdings, so that it is published again.
Status AuditStore(Engine& engine, PackTransfers& transfers, WorkerPool& workers, Remote& remote,
                  const std::function<Status(const std::string&)>& report,
                  absl::FunctionRef<StatusOr<bool>()> goes_on);

}  // namespace cipherfs
