#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tests/support/fakes.h"
#include "tests/support/simulated_disk.h"
#include "vault/tree/transaction.h"

namespace cipherfs {

// One device's tree, edited by path. A file's "content" is a short text kept in place of its map.
class Replica {
 public:
  // Replicas that share `clock` make records in the order of the calls.
  Replica(const std::string& device, LogId log, FakeClock& clock);

  // Makes the file if need be.
  Status Write(const std::string& path, const std::string& text);
  Status MakeDirectory(const std::string& path);
  Status Link(const std::string& existing, const std::string& path);
  Status Remove(const std::string& path);
  Status Rename(const std::string& from, const std::string& to);
  Moment Snapshot();
  Status Chmod(const std::string& path, uint32_t permissions);

  // Every record made here or received, one by one.
  const std::vector<std::string>& records() const { return records_; }
  Status Receive(const std::vector<std::string>& records);

  // Each path's text, or "/" for a directory. Checks that lookups agree with listings.
  std::map<std::string, std::string> Contents(const Moment& at = {});
  // Everything that a user can see, ids and times included.
  std::string Dump(const Moment& at = {});
  StatusOr<Attributes> Stat(const std::string& path, const Moment& at = {});
  const pb::Totals& totals() const { return tree_->totals(); }

 private:
  Status Edit(const std::function<Status(Transaction&)>& edit);
  StatusOr<Location> Locate(const std::string& path, const Moment& at = {});
  TreeView& View(const Moment& at);
  void Walk(const Moment& at, NodeId directory, const std::string& prefix,
            std::map<std::string, Attributes>& found);

  const LogId log_;
  FakeClock& clock_;
  SimulatedDisk disk_{1};
  SeededRandom random_{1};
  const SecretKey key_ = random_.NewKey();
  std::unique_ptr<Index> index_;
  std::unique_ptr<Tree> tree_;
  std::shared_ptr<TreeView> past_;
  std::vector<std::string> records_;
};

}  // namespace cipherfs
