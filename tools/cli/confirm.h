#pragma once

#include <string>

#include "storage/base/status.h"

namespace cipherfs {

// Asks on the terminal, and fails unless the answer is yes.
Status Confirm(const std::string& question);

}  // namespace cipherfs
