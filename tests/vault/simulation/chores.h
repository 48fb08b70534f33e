#pragma once

#include <string>

#include "tests/vault/simulation/device.h"

namespace cipherfs {

// Does one thing that changes no file: reading, pinning, evicting, turning Partial or Full, making
// or deleting a snapshot, retiring, setting a retention policy, collecting, repairing, or adding as
// a peer or revoking `other`. Adds a line to `trace`. Fails if a read gives wrong bytes, or if
// anything is refused for no good reason.
Status DoChore(Device& device, Device& other, Dice& dice, const Scenario& scenario,
               const Writes& writes, std::string& trace);

// `check --read-data --repair`, which may find anything but must not fail for another reason.
Status RepairStore(Device& device);

}  // namespace cipherfs
