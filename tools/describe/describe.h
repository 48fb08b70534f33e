#pragma once

#include <span>
#include <string>

#include "tools/cli/command.h"

namespace cipherfs {

// In roff.
std::string ManualPage(std::span<const Command> commands);

std::string BashCompletion(std::span<const Command> commands);
std::string ZshCompletion(std::span<const Command> commands);
std::string FishCompletion(std::span<const Command> commands);

}  // namespace cipherfs
