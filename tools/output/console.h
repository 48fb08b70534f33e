#pragma once

#include <string_view>

#include "storage/base/status.h"

namespace cipherfs {

// Results, as they are, to standard output. Unbuffered.
Status Print(std::string_view bytes);

// Whether Print has failed because its reader left, as `head` does.
bool OutputWasClosed();

// One line for the user on standard error, escaped for a terminal.
void Tell(std::string_view message);

}  // namespace cipherfs
