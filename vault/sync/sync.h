#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "storage/base/status.h"
#include "storage/stores/s3_credentials.h"
#include "storage/stores/store_url.h"
#include "vault/types.h"

// Keeping a vault in step with other devices through its stores, among which its peers count. A
// store that cannot be used, or holds nothing of this vault, is Failure::kUnreachable.
namespace cipherfs {

class Vault;

// For each store.
inline constexpr size_t kTransferThreads = 4;
// Two packs of whole units, or four shared ones. It comes out of the memory for content.
inline constexpr uint64_t kMaxBytesInFlight = 34 * kMiB;

// If given, these serve this call and, for each store that takes them, the work after it. At first
// the process's own are used.
using NewCredentials = std::optional<S3Credentials>;

// Each publishes everything.
enum class SyncScope : uint8_t {
  kEverything,
  kIndex,       // Fetches no content, but for the pages of maps.
  kPublishing,  // Not even those, and does not fail for what other devices have yet to deliver.
};

struct SyncOptions {
  SyncScope scope = SyncScope::kEverything;
  // With kPublishing, also registers this replica and takes its steps in a collection, as the other
  // scopes always do.
  bool runs_upkeep = false;
  // In a full store, publishes the records ahead of their content, so that a collection can
  // finish. The store may then have no version of a file, so only an explicit gc sets this.
  bool frees_full_store = false;
  bool resends = false;  // Also what a store seems to have, which mends what changed there.
  NewCredentials credentials = {};
  ProgressSink progress = IgnoreProgress;  // In bytes.
  // If given, all that the stores hold is read back. What is damaged there is reported, and sent
  // again.
  std::function<Status(const std::string&)> report_damage = {};
};

struct SyncSummary {
  uint64_t sent_bytes = 0;
  uint64_t fetched_bytes = 0;
  uint64_t fetched_segments = 0;
};

// Saves the files that are being written, then publishes to and fetches from every store until
// nothing is left. Fails, after doing all that it can, if a store is unreachable or lacks something
// that a member is known to have written, and with kNotPermitted while this device awaits approval.
StatusOr<SyncSummary> SyncVault(Vault& vault, const SyncOptions& options = {});

struct StoreState {
  StoreUrl url;
  std::string problem;  // Of the latest attempt since the vault was opened; else empty.
};

struct SyncStatus {
  std::vector<StoreState> stores;
  uint64_t missing_units = 0;  // That this device is to hold, and does not.
  uint64_t missing_bytes = 0;
  uint64_t awaited_segments = 0;     // Known to exist, but not to be had yet.
  uint64_t unpublished_bytes = 0;    // Of content that no store is known to hold.
  bool safe_to_remove = false;       // This device has nothing that no store has.
  bool has_content_at_risk = false;  // See ContentRisks.
  bool is_partial = false;
  uint64_t local_bytes = 0;   // Of content on this disk, the cache included.
  uint64_t pinned_bytes = 0;  // Of the packs that a Partial device is to hold.
  uint64_t cache_bytes = 0;
};

// Neither uses a store.
std::vector<StoreState> ListStores(Vault& vault);
StatusOr<SyncStatus> GetSyncStatus(Vault& vault);

// Makes the store if need be, and tries all that it must offer. It must be empty or this vault's.
// Adding one again is how an emptied store is put back into use. A peer is only noted.
Status AddStore(Vault& vault, const StoreUrl& url, const NewCredentials& credentials = {});
// Leaves its objects alone. Unless forced, refuses while it may hold the only copy of something.
Status RemoveStore(Vault& vault, const StoreUrl& url, bool force = false);

}  // namespace cipherfs
