#pragma once

#include <absl/functional/function_ref.h>

#include "vault/ledger/catalog.h"

namespace cipherfs {

// A version whose content must stay: it shows, is not retired, or is in a snapshot and not purged.
struct Root {
  NodeId file;
  VersionId version;
  NodeId holder;  // The file, or the conflict copy that shows this version of it.
  bool shows = false;
  bool is_resurrected = false;  // It was deleted, and shows because of a concurrent rename or link.
  pb::Content content = {};
};

// Goes file by file, and holds no lock while it calls `visit`. It meets every version that is a
// root from its start to its end. `progress` counts versions.
Status ForEachRoot(Catalog& catalog, absl::FunctionRef<Status(const Root&)> visit,
                   const ProgressSink& progress);

}  // namespace cipherfs
