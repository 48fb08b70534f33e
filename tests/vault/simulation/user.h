#pragma once

#include <string>

#include "tests/vault/simulation/device.h"
#include "tests/vault/simulation/dice.h"
#include "tests/vault/simulation/writes.h"

namespace cipherfs {

// Makes one random change on a device, among so few names that devices often clash, and adds a
// line to `trace`. Fails if the change is refused for no good reason, does not show, or hides a
// name or version that it was not aimed at.
Status ChangeSomething(Device& device, Dice& dice, const Scenario& scenario, Writes& writes,
                       std::string& trace);

}  // namespace cipherfs
