#pragma once

#include <memory>

#include "vault/history/restore_sources.h"

namespace cipherfs {

// A source of deleted files and trees. A deleted directory yields what it held when its recursive
// delete began or, with `includes_earlier_deletes`, all that was ever deleted in it.
std::unique_ptr<RestoreSource> CreateUndeleteSource(bool includes_earlier_deletes);

}  // namespace cipherfs
