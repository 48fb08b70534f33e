#pragma once

#include <string>
#include <string_view>

#include "vault/history/path_versions.h"
#include "vault/tree/versions.h"

namespace cipherfs {

class Engine;

// Takes every version of every path at or beneath a key past a judge, in the order of each path's
// history, and retires those that it picks. It shares the tree's lock with other work.
class HistorySweep {
 public:
  virtual ~HistorySweep() = default;

  // With KEPT as the reason, it changes nothing. Otherwise the result is durable when it returns.
  Status Run(Engine& engine, std::string_view key, pb::Retirement reason,
             const ProgressSink& progress);

 protected:
  // These two run under the tree's lock.
  virtual Status BeginPath(Tree& tree, const std::string& key, const PastName& name,
                           RetireList& picked) = 0;
  virtual Status Judge(Tree& tree, const PastName& name, const PathVersions& next,
                       RetireList& picked) = 0;
  // Runs under the lock too, between the others, until it returns false for "nothing was pending".
  virtual StatusOr<bool> RunPendingStep(Tree&, RetireList&) { return false; }
  // This runs without it, before what was picked is retired.
  virtual Status EndTurn(bool is_last) = 0;
};

}  // namespace cipherfs
