#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "storage/base/memory_budget.h"
#include "storage/base/ticker.h"
#include "vault/content/content_store.h"
#include "vault/files/open_files.h"
#include "vault/ledger/ledger.h"
#include "vault/maintenance/housekeeper.h"
#include "vault/vault.h"

namespace cipherfs {

class Keeper;
class PackInventory;
class RangeCache;
class ReplicaRegistration;
class Synchronizer;
struct Recovery;

// What one name or attribute takes in the journal, two segments and the index.
inline constexpr uint64_t kRecordDiskBytes = 2 * kKiB;

// The parts of an open vault: builds them in order, and takes them down. Thread-safe.
class Engine {
 public:
  static StatusOr<std::unique_ptr<Engine>> Start(std::shared_ptr<UnlockedVault> vault,
                                                 const VaultOptions& options);
  static Status Stop(std::unique_ptr<Engine> engine);

  Engine(std::shared_ptr<UnlockedVault> vault, const VaultOptions& options);
  ~Engine();

  Ledger& ledger() { return *ledger_; }
  UnlockedVault& directory() const { return *vault_; }
  const VaultOptions& options() const { return options_; }
  Synchronizer& synchronizer() { return *synchronizer_; }
  OpenFiles& files() { return *files_; }
  ContentStore& contents() { return *contents_; }
  SpaceGuard& space() { return space_; }
  Cas& packs() { return *packs_; }
  RangeCache& cache() { return *cache_; }
  PackInventory& inventory() { return *inventory_; }
  Keeper& keeper() { return *keeper_; }
  ReplicaRegistration& registration() { return *registration_; }
  Ticker& ticker() { return ticker_; }
  Clock& clock() { return *vault_->environment().clock; }

  // Held by a collection, and by whatever must not see packs go. Comes before every other lock.
  Mutex& collection_mutex() { return collection_mutex_; }
  bool is_read_only() const { return options_.read_only; }
  size_t worker_threads() const;

  std::string device_tag() const;
  bool is_shared() const;
  bool has_stores() const;
  Status RequireAdmin(std::string_view action) const;
  // Whether this device may make records, even if it was opened read-only.
  bool is_writer() const;
  // What recovery found.
  const std::vector<std::string>& journal_damage() const { return journal_damage_; }

  // Fails if the vault takes no changes, or the disk has no room for `disk_bytes`.
  Status Admit(uint64_t disk_bytes);
  // SpaceGuard::Admit, to which the cache gives way.
  Status AdmitOnDisk(uint64_t bytes);
  // AdmitOnDisk, for which a Partial device also publishes and evicts packs.
  Status AdmitEvicting(uint64_t bytes);
  Status Write(uint64_t disk_bytes, absl::FunctionRef<Status(Transaction&)> edit);
  // Commits one record of those that sync makes, which a read-only opening makes too.
  Status Record(absl::FunctionRef<void(pb::Record&)> fill);
  // Ledger::Read, of the tree as it is or was. `read` returns a Status or a StatusOr.
  template <class Function>
  auto Read(const Moment& at, Function read) {
    return ledger_->Read([&](Tree& tree) -> decltype(read(tree)) {
      if (!at.is_past()) return read(tree);
      CFS_ASSIGN_OR_RETURN(const std::shared_ptr<TreeView> past, ViewOfThePast(tree, at));
      return read(*past);
    });
  }
  Status ReadAttributes(const Moment& at,
                        absl::FunctionRef<Status(TreeView&, OpenFiles::Amend)> read);
  // `file` is the node's open file, if it has one.
  Status SetAttributes(NodeId node, OpenFile* file, const AttributeChanges& changes);

  // Returns `status`. If it is damage, adds the node's path, and logs and remembers it.
  Status Report(NodeId node, const Status& status) CFS_EXCLUDES(damage_mutex_);
  void NoteDamage(const std::string& message) CFS_EXCLUDES(damage_mutex_);

  // Also of the files that were closed and could not be saved then.
  Status Sync();
  // Returns whether there will be more to do.
  StatusOr<bool> Maintain();
  StatusOr<VaultStatus> GetStatus() CFS_EXCLUDES(damage_mutex_);

 private:
  static StatusOr<std::shared_ptr<TreeView>> ViewOfThePast(Tree& tree, const Moment& at);
  Status Assemble();
  // Nothing that fails in it may keep the vault from being read.
  void FinishOpening(const Recovery& recovery);
  void StopBackgroundWork();

  // In the order of construction.
  const std::shared_ptr<UnlockedVault> vault_;
  const VaultOptions options_;
  MemoryBudget memory_;
  SpaceGuard space_;
  Ticker ticker_;
  std::optional<AnchoredDirectory> journal_directory_;
  std::unique_ptr<Cas> packs_;
  std::unique_ptr<Index> index_;
  std::unique_ptr<SegmentLog> segments_;
  std::unique_ptr<Catalog> catalog_;
  std::unique_ptr<UnitStore> units_;
  std::unique_ptr<ContentStore> contents_;
  std::unique_ptr<Ledger> ledger_;
  std::unique_ptr<OpenFiles> files_;

  std::vector<std::string> journal_damage_;
  Mutex collection_mutex_;
  Housekeeper housekeeper_{*this};
  std::unique_ptr<RangeCache> cache_;
  std::unique_ptr<PackInventory> inventory_;
  std::unique_ptr<Keeper> keeper_;
  std::unique_ptr<ReplicaRegistration> registration_;
  std::unique_ptr<Synchronizer> synchronizer_;
  std::atomic<bool> may_write_ = false;  // Once true, only a revocation ends it.
  Mutex damage_mutex_;
  std::set<std::string> damage_ CFS_GUARDED_BY(damage_mutex_);
};

}  // namespace cipherfs
