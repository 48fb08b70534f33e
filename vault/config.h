#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"

// The settings that users see, as text.
namespace cipherfs {

class Vault;

struct ConfigEntry {
  std::string name;
  std::string value;
  std::string meaning;
};

StatusOr<std::vector<ConfigEntry>> ListConfig(Vault& vault);
// Both refuse an unknown name as Failure::kBadInput.
StatusOr<ConfigEntry> GetConfig(Vault& vault, std::string_view name);
// Durable when it returns. The value "default" brings back the default.
Status SetConfig(Vault& vault, std::string_view name, std::string_view value);

}  // namespace cipherfs
