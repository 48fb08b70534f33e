#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "tools/scale/fixture_plan.h"
#include "tools/scale/trial.h"

namespace cipherfs::scale {

inline std::set<std::string> AllFileStages() {
  return {"start", "pages", "index", "content", "ten"};
}

// The million-file fixture, which is made unless an earlier trial has kept it.
Status TryManyFiles(Trial& trial, const FixturePlan& plan, const std::set<std::string>& stages);
// What a cold start does once its process has begun.
StatusOr<Json> ReadFirstPage(const Path& vault);

// One large file from a source through a store to a target, also with a stop half-way.
Status TryLargeFile(Trial& trial, uint64_t bytes);

// Programs' work on a mount. The other loads are in proportion to `files`.
Status TryMount(Trial& trial, uint64_t files);

}  // namespace cipherfs::scale
