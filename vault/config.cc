#include "vault/config.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>

#include "vault/engine.h"
#include "vault/partial/keeper.h"
#include "vault/settings/settings.h"
#include "vault/sync/synchronizer.h"
#include "vault/text/quantities.h"
#include "vault/tree/edit_vault.h"
#include "vault/tree/transient_names.h"

namespace cipherfs {
namespace {

constexpr size_t kMaxValueBytes = 4 * kKiB;

StatusOr<std::string> TidyPatterns(std::string_view text) {
  if (text.find_first_of(std::string_view("/\0", 2)) != std::string_view::npos) {
    return Fail(Failure::kBadInput, "the patterns are for names, so they cannot hold a slash");
  }
  std::vector<absl::string_view> patterns =
      absl::StrSplit(ToAbsl(text), absl::ByAnyChar(",\n"), absl::SkipWhitespace());
  for (absl::string_view& pattern : patterns) pattern = absl::StripAsciiWhitespace(pattern);
  return absl::StrJoin(patterns, ",");
}

// In bytes a second, which is how it is stored.
StatusOr<std::string> TidyRate(std::string_view text) {
  std::string size = absl::AsciiStrToLower(absl::StripAsciiWhitespace(ToAbsl(text)));
  if (size == "none" || size == "off" || size == "unlimited") return "0";
  if (size.ends_with("/s")) size.resize(size.size() - 2);
  if (size.ends_with("bit") || size.ends_with("bps")) {
    return Fail(Failure::kBadInput, "give the limit in bytes a second, such as 1MB/s for 8 Mbit/s");
  }
  CFS_ASSIGN_OR_RETURN(const uint64_t rate, ParseSize(size));
  return std::to_string(rate);
}

StatusOr<std::string> TidySize(std::string_view text) {
  CFS_ASSIGN_OR_RETURN(const uint64_t bytes, ParseSize(text));
  return std::to_string(bytes);
}

StatusOr<std::string> TidyMode(std::string_view text) {
  std::string mode = absl::AsciiStrToLower(absl::StripAsciiWhitespace(ToAbsl(text)));
  if (mode == kFullMode || mode == kPartialMode) return mode;
  return Fail(Failure::kBadInput, "the mode is either full or partial");
}

struct Known {
  std::string_view name;
  std::string_view default_value;
  std::string_view meaning;
  StatusOr<std::string> (*tidy)(std::string_view text);
  bool is_this_devices = false;  // Else it is the whole vault's.
};

constexpr std::array kKnown = {
    Known{kBandwidthSetting, "0", "bytes a second that this device's sync may move; 0 for no limit",
          TidyRate, true},
    Known{kModeSetting, kFullMode,
          "full keeps all content on this device; partial only pins and a cache", TidyMode, true},
    Known{kCacheSetting, kDefaultCacheBytes,
          "the most that this device keeps of content that it can fetch again", TidySize, true},
    Known{kTransientNamesSetting, kDefaultTransientNames,
          "files with these names leave no history when they are deleted", TidyPatterns},
};

StatusOr<const Known*> Find(std::string_view name) {
  const auto* found = std::ranges::find(kKnown, name, &Known::name);
  if (found != kKnown.end()) return found;
  return Fail(Failure::kBadInput, "there is no setting '" + std::string(name) +
                                      "'; 'cipherfs config VAULT' lists them");
}

}  // namespace

StatusOr<std::vector<ConfigEntry>> ListConfig(Vault& vault) {
  std::vector<ConfigEntry> entries;
  for (const Known& known : kKnown) {
    CFS_ASSIGN_OR_RETURN(entries.emplace_back(), GetConfig(vault, known.name));
  }
  return entries;
}

StatusOr<ConfigEntry> GetConfig(Vault& vault, std::string_view name) {
  CFS_ASSIGN_OR_RETURN(const Known* const known, Find(name));
  CFS_ASSIGN_OR_RETURN(const auto value, known->is_this_devices
                                             ? vault.engine().directory().settings().Get(name)
                                             : vault.engine().ledger().Read([&](Tree& tree) {
                                                 return SettingOf(tree, name);
                                               }));
  return ConfigEntry{std::string(name), value.value_or(std::string(known->default_value)),
                     std::string(known->meaning)};
}

Status SetConfig(Vault& vault, std::string_view name, std::string_view value) {
  CFS_ASSIGN_OR_RETURN(const Known* const known, Find(name));
  if (value.size() > kMaxValueBytes) return Fail(Failure::kBadInput, "a value is at most 4 KiB");
  CFS_ASSIGN_OR_RETURN(const std::string tidied,
                       known->tidy(value == "default" ? known->default_value : value));
  if (known->is_this_devices) {
    CFS_RETURN_IF_ERROR(vault.engine().directory().settings().Set(name, tidied));
    vault.engine().synchronizer().ReadSettings();
    return Ok();
  }
  CFS_RETURN_IF_ERROR(vault.engine().RequireAdmin("change the vault's settings"));
  CFS_RETURN_IF_ERROR(vault.engine().Write(
      0, [&](Transaction& transaction) { return ChangeSetting(transaction, name, tidied); }));
  return vault.engine().ledger().Sync();
}

}  // namespace cipherfs
