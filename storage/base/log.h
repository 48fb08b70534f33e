#pragma once

#include <string_view>

namespace cipherfs {

// Reports what no caller can be told, such as a failure in the background, through Logger().
// Name files only when they are damaged: logs are not encrypted.
void LogWarning(std::string_view message);

}  // namespace cipherfs
