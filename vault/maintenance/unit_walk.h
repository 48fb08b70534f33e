#pragma once

#include <absl/container/flat_hash_set.h>

#include <functional>
#include <utility>

#include "storage/units/unit_store.h"
#include "vault/content/map_page.h"
#include "vault/tree/records.pb.h"

namespace cipherfs {

// Visits the units that maps name, their pages included. Versions share most of their pages, so it
// passes over those that it has lately been through; a unit may still come more than once.
class UnitWalk {
 public:
  UnitWalk(UnitStore& units, std::function<void(const Unit&)> visit,
           IfAbsent if_absent = IfAbsent::kFail)
      : units_(units), visit_(std::move(visit)), if_absent_(if_absent) {}

  // Each goes on past a page that cannot be read, and then fails.
  Status Through(const pb::Content& content);
  Status Through(const MapPage& page, int depth = 0);
  Status ThroughPage(const Unit& page, int depth = 0);

  void ForgetPages() { seen_pages_.clear(); }

 private:
  UnitStore& units_;
  const std::function<void(const Unit&)> visit_;
  const IfAbsent if_absent_;
  absl::flat_hash_set<Digest> seen_pages_;
};

}  // namespace cipherfs
