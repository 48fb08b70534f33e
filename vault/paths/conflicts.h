#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <string>
#include <vector>

#include "vault/paths/listing.h"

namespace cipherfs {

class Catalog;
class Tree;
struct Resident;

struct Conflict {
  KeyEntry copy;
  std::string lost_key;  // The one that it could not have.
};

// Calls `visit`, under the tree's lock, at least once for each conflict copy, with the name that it
// lost. Calls `after_batch` with no lock held, after every few hundred names.
using ConflictVisitor = absl::FunctionRef<Status(Tree&, const Location&, const Resident& copy)>;
// kWithinDirectories leaves out the conflicts between merged directories, which takes listing them.
enum class ConflictScope : uint8_t { kAll, kWithinDirectories };
Status ScanConflictCopies(Catalog& catalog, ConflictScope scope, ConflictVisitor visit,
                          absl::FunctionRef<Status()> after_batch);

// The conflict copies that nobody has removed or renamed yet, by key.
StatusOr<std::vector<Conflict>> ListConflicts(Vault& vault);

}  // namespace cipherfs
