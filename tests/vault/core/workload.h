#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "tests/vault/core/model.h"
#include "tests/vault/core/simulated_vault.h"

namespace cipherfs {

// Makes random operations on a vault and on a model, and keeps the states that a crash may leave.
class Workload {
 public:
  // With `large`, writes reach across units and make packs of their own.
  Workload(SimulatedVault& vault, uint64_t seed, bool large);

  // Returns what the vault failed with, unless the model agrees. A wrong result fails the test.
  Status Step();
  // Also after a crash: snapshots and past times show what they did, and all that is kept is whole.
  Status CheckPast();
  // Gives up all history, after which the packs must hold only what the files need.
  Status CheckThatNoGarbageStays();

  void DropHandles() {
    handles_.clear();
    past_handles_.clear();
  }
  Status CloseHandles();

  const Model& model() const { return model_; }
  // From the last state reported as durable to the one after the operation tried last.
  const std::vector<TreeSummary>& possible_states() const { return states_; }

 private:
  struct Handle {
    Model::NodePtr node;
    std::unique_ptr<FileHandle> file;
  };

  struct PastHandle {
    std::string data;
    std::unique_ptr<FileHandle> file;
  };
  struct Past {
    std::string name;  // Empty unless it is a snapshot.
    Moment moment;
    TreeSummary summary;
    std::map<std::string, Model::Node> files = {};
  };

  uint64_t Below(uint64_t bound) { return random_() % bound; }
  template <class Item>
  Item& Pick(std::vector<Item>& items) {
    return items[Below(items.size())];
  }
  Model::NodePtr PickNode(uint32_t type);
  Model::Name PickName();
  uint64_t PickOffset();
  size_t PickSize();

  // Call after changing the model and before the vault.
  void NoteState();
  Status NoteDurable(const Status& synced);

  Status Create();
  Status Link();
  Status Remove();
  Status Rename();
  Status ChangeAttributes();
  Status Open();
  Status Close(size_t handle);
  Status ChangeContent(Handle& handle);
  Status CheckContent(Handle& handle);
  Status PassTime();
  Status Reopen();
  void NoteSavingAll();

  // In workload_history.cc.
  Status UseHistory();
  Status WriteFamiliarBytes();
  Status TakeSnapshot();
  Status DropSnapshot();
  Status OpenThePast();
  Status CheckPastHandles();
  Status RestoreFile();
  Status RetireSome();
  Status CollectAmidWork();

  SimulatedVault& vault_;
  std::mt19937_64 random_;
  const bool large_;
  Model model_;
  std::vector<Handle> handles_;
  std::vector<TreeSummary> states_;
  std::vector<Past> snapshots_;
  std::vector<Past> times_;
  std::vector<PastHandle> past_handles_;
  bool is_collecting_ = false;
};

}  // namespace cipherfs
