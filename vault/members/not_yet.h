#pragma once

#include "storage/base/status.h"

namespace cipherfs {

// Marks a refusal that the arrival of more objects may lift, so that it is not to be remembered.
Status NotYet(Status refusal);
bool IsNotYet(const Status& status);

}  // namespace cipherfs
