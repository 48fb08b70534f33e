#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "storage/stores/store.h"
#include "tests/vault/simulation/dice.h"

namespace cipherfs {

// One store as a folder that a careless sync client carries between sites. Devices at one site see
// each other's objects at once. Not thread-safe.
class SimulatedNetwork {
 public:
  SimulatedNetwork(size_t sites, uint64_t seed) : sites_(sites), dice_(seed) {}

  size_t sites() const { return sites_.size(); }
  // The number of puts and removals so far.
  uint64_t change_count() const { return last_stamp_; }

  // A call fails unless `is_connected`. A change asks again afterwards, and so may fail though it
  // took effect.
  std::unique_ptr<Store> Connect(size_t site, std::function<bool()> is_connected);

  // Brings `site` news from its side of the partition. Any object may be left out or cut short.
  void DeliverSome(size_t site);
  // Splits the sites in two at random, or joins them.
  void Repartition();
  // Makes all sites the same, whatever the partition.
  void DeliverAll();
  // The keys of the intact objects under `prefix`, by the latest change at any site.
  std::vector<std::string> ListIntact(std::string_view prefix) const;
  // At every site: flips a bit of an intact object, or loses it.
  void Corrupt(const std::string& key, bool removes);
  // Undoes Corrupt for the objects that nobody has written since.
  void UndoCorruption();
  // Those at the first site.
  std::set<Digest> Packs() const;

 private:
  class Connection;

  struct Object {
    uint64_t stamp = 0;  // The greater replaces the lesser.
    bool is_removed = false;
    bool is_whole = true;
    std::shared_ptr<const std::string> bytes = {};
    std::shared_ptr<const std::string> intact_bytes = {};  // Set while it is corrupt.
  };
  struct Site {
    std::map<std::string, Object, std::less<>> objects;
    bool is_cut_off = false;
  };

  void Carry(const Site& from, Site& to, bool carelessly);

  std::vector<Site> sites_;
  Dice dice_;
  uint64_t last_stamp_ = 0;
};

}  // namespace cipherfs
