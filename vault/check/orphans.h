#pragma once

#include "storage/base/status.h"

namespace cipherfs {

class CheckReport;
class Engine;

// Reports what is left of each node whose first records were in a lost segment. A repair gives it
// a private mode and, if need be, a name in lost+found.
Status CheckOrphans(Engine& engine, CheckReport& report);

}  // namespace cipherfs
