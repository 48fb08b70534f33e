#include "vault/files/first_versions.h"

#include <cstdint>
#include <memory>

#include "vault/files/open_files.h"
#include "vault/ledger/ledger.h"
#include "vault/tree/nodes.h"

namespace cipherfs {

StatusOr<bool> SaveFirstVersions(OpenFiles& files) {
  constexpr int64_t kMinAgeNanos = 2 * Timestamp::kNanosPerSecond;
  bool has_pending_files = false;
  for (const NodeId node : files.ListFilesWithWriters()) {
    const auto attributes =
        files.ledger().Read([&](Tree& tree) { return AttributesOf(tree, node); });
    const std::shared_ptr<OpenFile> file = files.Find(node);
    if (!file || !attributes.ok() || attributes->version || attributes->links == 0) continue;
    // A database is consistent beside an empty sidecar.
    if (const auto group = file->group(); group && group->database() != file) continue;
    const auto age_nanos =
        static_cast<int64_t>(NanosOf(files.clock().Now()) - NanosOf(attributes->ctime));
    if (age_nanos < 0 || age_nanos > OpenFile::kVersionIntervalNanos) continue;
    has_pending_files = true;
    // A version of a file that is being copied would only be a truncated one.
    if (age_nanos >= kMinAgeNanos && !file->has_undrafted_changes())
      CFS_RETURN_IF_ERROR(files.SaveWrites(node));
  }
  return has_pending_files;
}

}  // namespace cipherfs
