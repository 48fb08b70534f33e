#pragma once

#include <cstdint>
#include <string>

#include "storage/base/status.h"

namespace cipherfs {

// Lets 2 to 10 devices change one vault through faults of every kind, then heals everything and
// runs CheckConvergence. All of it follows from `seed`. `trace` gets a line for each step.
Status SimulateDevices(uint64_t seed, std::string& trace);

}  // namespace cipherfs
