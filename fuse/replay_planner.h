#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <vector>

#include "fuse/known_directories.h"
#include "fuse/replay_step.h"

namespace cipherfs {

using RetiredInodes = absl::flat_hash_map<NodeId, InodeReference>;

// Returns the steps that raise inotify events for the net effect of `changes`, in an order in which
// a program could have made them. A directory that the kernel does not hold has no watch, and gets
// no steps.
std::vector<ReplayStep> PlanReplaySteps(Vault& vault, KnownDirectories& directories,
                                        std::span<const EntryChange> changes,
                                        const RetiredInodes& retired_inodes);

}  // namespace cipherfs
