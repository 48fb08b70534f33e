#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "storage/cas/cas_counters.h"
#include "vault/change_listener.h"
#include "vault/file_handle.h"
#include "vault/types.h"
#include "vault/vault_directory.h"

namespace cipherfs {

class Engine;
class Store;
struct StoreOptions;
struct StoreUrl;

struct VaultOptions {
  bool read_only = false;
  // For file content, prefetch, caches and the index together.
  size_t memory_bytes = 192 * kMiB;
  // Without threads all work happens inside calls, so that a run can be repeated, and timed work
  // waits for Vault::Maintain.
  bool use_threads = true;
  // Retires by the standing policy, and collects, in the background.
  bool applies_retention = false;
  // Keeps in step with the stores in the background.
  bool syncs = false;
  // HOST:PORT at which to serve the other devices. Needs threads.
  std::optional<std::string> listens_on = {};
  // Takes the place of OpenStore.
  std::function<std::unique_ptr<Store>(const StoreUrl&, const StoreOptions&)> open_store = {};
};

struct VaultStatus {
  std::string vault_id;
  std::string device_name;
  uint64_t files = 0;  // Everything shown but directories.
  uint64_t directories = 0;
  uint64_t live_bytes = 0;    // The sizes of the files shown, less their holes.
  uint64_t stored_bytes = 0;  // Of all packs, history included, wherever they are.
  uint64_t versions = 0;      // Ever saved, retired ones included.
  uint64_t conflicts = 0;
  DiskSpace disk;
  CasCounters cas_counters;           // Of the packs, since the vault was opened.
  std::vector<std::string> frontier;  // Digests of the newest segments, in hex.
  std::vector<std::string> damage;    // What has been found damaged since the vault was opened.
  std::string write_failure;          // Why writes are refused; empty while they work.
};

// An open vault, addressed by node. paths/, history/ and maintenance/ build on it. Failures about
// names and nodes are PosixErrors; checking permissions is left to the caller. Thread-safe.
class Vault {
 public:
  // Recovers from a crash, if there was one.
  static StatusOr<std::unique_ptr<Vault>> Open(std::unique_ptr<UnlockedVault> unlocked,
                                               const VaultOptions& options = {});
  ~Vault();
  // Makes everything durable and releases the vault's lock. No other call may overlap or follow.
  Status Close();

  // The calls that take a Moment read the tree as it was then.

  // Empty if the directory has no such name.
  StatusOr<std::optional<Attributes>> Lookup(NodeId directory, std::string_view name,
                                             const Moment& at = {});
  StatusOr<Attributes> GetAttributes(NodeId node, const Moment& at = {});
  StatusOr<NodeId> GetParent(NodeId directory, const Moment& at = {});
  StatusOr<std::vector<Location>> GetNames(NodeId node);
  // One of the node's paths, or the last that it had, without a leading slash.
  StatusOr<std::string> GetPath(NodeId node);
  // The directories that are shown as one with `directory`, itself included. Lookup and List
  // return the first.
  StatusOr<std::vector<NodeId>> GetMergedDirectories(NodeId directory);
  StatusOr<std::string> ReadLink(NodeId node, const Moment& at = {});
  // Up to `limit` entries after the position `after`, which is empty for the first.
  StatusOr<std::vector<DirectoryEntry>> List(NodeId directory, std::string_view after, size_t limit,
                                             const Moment& at = {});
  // Searches the positions of all the entries that a directory has or had. Slow.
  StatusOr<std::optional<std::string>> FindPosition(
      NodeId directory, const std::function<bool(std::string_view)>& matches);

  StatusOr<Attributes> Create(const Location& location, const NewNode& node);
  // As O_TMPFILE: a regular file that is dropped at its last close unless it is linked first.
  StatusOr<Attributes> CreateUnnamed(NodeId directory, const NewNode& node);
  StatusOr<Attributes> Link(NodeId node, const Location& location);
  // `delete_operation` is equal for the removals of one recursive delete, or 0 if unknown.
  Status Unlink(const Location& location, uint32_t delete_operation = 0);
  Status RemoveDirectory(const Location& location, uint32_t delete_operation = 0);
  Status Rename(const Location& from, const Location& to, RenameMode mode = RenameMode::kReplace);
  Status SetAttributes(NodeId node, const AttributeChanges& changes);

  // Empty if the node has no such attribute.
  StatusOr<std::optional<std::string>> GetXattr(NodeId node, std::string_view name,
                                                const Moment& at = {});
  StatusOr<std::vector<std::string>> ListXattrs(NodeId node, const Moment& at = {});
  Status SetXattr(NodeId node, std::string_view name, std::string_view value,
                  XattrMode mode = XattrMode::kSet);
  Status RemoveXattr(NodeId node, std::string_view name);

  StatusOr<std::unique_ptr<FileHandle>> OpenFile(NodeId node, const OpenOptions& options = {});

  // Makes every completed operation durable, but for writes to files that are still open.
  Status Sync();
  // Does the timed work that is due: syncing, versions of files that stay open, freeing memory.
  Status Maintain();
  StatusOr<VaultStatus> GetStatus();
  Timestamp Now();
  // The disk as writers find it.
  StatusOr<DiskSpace> GetSpace();

  void SetListener(std::shared_ptr<ChangeListener> listener);

  // For the library's own use.
  Engine& engine() { return *engine_; }

 private:
  explicit Vault(std::unique_ptr<Engine> engine);

  std::unique_ptr<Engine> engine_;
};

}  // namespace cipherfs
