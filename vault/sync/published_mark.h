#pragma once

#include <cstdint>
#include <string>

#include "storage/stores/store_url.h"
#include "vault/settings/settings.h"

namespace cipherfs {

// How far a store is known to have everything. It is kept among the device's settings, so that
// `status` needs no store.
class PublishedMark {
 public:
  struct Value {
    uint64_t time = 0;  // Of the latest record.
    uint64_t member_objects = 0;

    friend auto operator<=>(const Value&, const Value&) = default;
  };

  PublishedMark(Settings& settings, const StoreUrl& store);

  Value Get() const;
  Status Set(Value mark);
  // The store has been seen to lack something that was recorded at `time`.
  Status LowerBefore(uint64_t time);

 private:
  Settings& settings_;
  std::string name_;
};

}  // namespace cipherfs
