#pragma once

#include "storage/base/status.h"

namespace cipherfs {

class CheckReport;
class ContentCheck;
class Engine;

// Reports each file with a kept version that cannot be read whole. Must follow CheckPacks.
Status CheckVersions(Engine& engine, ContentCheck& contents, CheckReport& report);

}  // namespace cipherfs
