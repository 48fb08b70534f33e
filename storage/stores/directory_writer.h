#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "storage/base/mutex.h"
#include "storage/base/status.h"
#include "storage/crypto/random.h"
#include "storage/disk/anchored_directory.h"
#include "storage/stores/store.h"

namespace cipherfs {

// Writes files into directories that other devices write into too, with no locks. Thread-safe.
//
// A file is written as .cipherfs-WRITER-RANDOM.tmp and renamed. The first write into a directory
// removes what a crash of the same writer left there. Should a clone of this device sweep a file
// in use, that write fails; the random part keeps it from ever renaming the clone's.
class DirectoryWriter {
 public:
  DirectoryWriter(std::string writer_id, Random& random);

  // Opens or makes a directory whose name is durable.
  StatusOr<AnchoredDirectory> Enter(const AnchoredDirectory& parent, std::string_view name);
  // Atomically and durably gives `name` this content. A file that has it already is left in place.
  Status Write(const AnchoredDirectory& directory, std::string_view name, std::string_view bytes,
               const StoreCall& call);
  // After a failure, when the disk may come back in any state: sweep and sync everything again.
  void ForgetDirectories();

 private:
  using Names = std::set<std::string, std::less<>>;

  Status SweepOnce(const AnchoredDirectory& directory);
  Status Replace(const AnchoredDirectory& directory, std::string_view name, std::string_view bytes,
                 const StoreCall& call);
  bool Has(const Names& names, std::string_view name) CFS_EXCLUDES(mutex_);
  void Add(Names& names, const std::string& name) CFS_EXCLUDES(mutex_);

  const std::string writer_id_;
  const std::string temporary_prefix_;
  Random& random_;

  Mutex mutex_;  // Guards the three sets.
  Names durable_paths_;
  Names swept_paths_;
  Names temporaries_in_use_;
};

}  // namespace cipherfs
