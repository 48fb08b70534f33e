#pragma once

#include <map>

#include "tests/vault/simulation/shown_tree.h"
#include "vault/tree/records.pb.h"

namespace cipherfs {

using RecordSet = std::map<RecordId, pb::Record>;

// Rules 1 to 6 of docs/format.md, from scratch and with none of the vault's own merging code. Takes
// only files and directories, with short names.
ShownTree MergeNaively(const RecordSet& records);

}  // namespace cipherfs
