#pragma once

#include "storage/base/status.h"

namespace cipherfs {

class CheckReport;
class ContentCheck;
class Engine;

// Checks the file of every recorded pack, and tells `contents` of those that stay bad.
Status CheckPacks(Engine& engine, ContentCheck& contents, CheckReport& report);

}  // namespace cipherfs
