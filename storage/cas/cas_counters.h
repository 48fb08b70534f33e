#pragma once

#include <cstdint>

namespace cipherfs {

struct CasCounters {
  uint64_t anchoring_failures = 0;   // Calls that met a link or a replaced directory.
  uint64_t converged_writers = 0;    // Writes that found their leaf already there.
  uint64_t cache_invalidations = 0;  // Remembered leaves that failed, changed or were removed.
};

}  // namespace cipherfs
