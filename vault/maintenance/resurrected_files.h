#pragma once

#include "storage/base/status.h"
#include "vault/types.h"

namespace cipherfs {

class Catalog;
class OpenFiles;
class UnitStore;

// A restored backup can rename a file that has since been overwritten, deleted and collected. The
// rename then resurrects a version whose content is gone. This gives such a file the content that
// the backup had. The caller must hold the collection mutex.
class ResurrectedFileRepair {
 public:
  ResurrectedFileRepair(Catalog& catalog, UnitStore& units, OpenFiles& files)
      : catalog_(catalog), units_(units), files_(files) {}

  // Whether the current version of `file` is retired and has a unit that no recorded pack holds.
  StatusOr<bool> IsCollected(NodeId file);
  // Saves a version with the newest earlier content that is not purged and is wholly on this
  // device, in dropped packs too. Returns false if there is none.
  StatusOr<bool> RevertToLocalVersion(NodeId file);

 private:
  Catalog& catalog_;
  UnitStore& units_;
  OpenFiles& files_;
};

}  // namespace cipherfs
