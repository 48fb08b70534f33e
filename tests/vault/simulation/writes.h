#pragma once

#include <map>
#include <optional>
#include <string>

#include "storage/crypto/signature.h"
#include "vault/types.h"

namespace cipherfs {

// What the users know of one closed write, without looking at records.
struct Write {
  NodeId file;
  std::string bytes;
  VerifyingKey author;
  bool is_promised = false;    // Some store or surviving directory is bound to have it.
  bool is_superseded = false;  // Someone who saw it overwrote or deleted it.
};

using Writes = std::map<VersionId, Write>;

// What one run includes, besides changes and faults.
struct Scenario {
  bool copies_directories = false;  // By cloning, and by restoring backups.
  bool collects = false;
  bool revokes = false;

  bool uses_peers = false;      // Beside the store.
  bool corrupts_store = false;  // Only objects of which a writer holds an intact copy.
  bool jumps_clocks = false;    // By years, on one device at a time.
  bool writes_large_files = false;
};

}  // namespace cipherfs
