#include "tools/cli/mount_options.h"

#include <algorithm>
#include <array>
#include <utility>

namespace cipherfs {
namespace {

std::string_view NameOf(std::string_view option) { return option.substr(0, option.find('=')); }

bool IsForOthers(std::string_view option) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"",           "defaults",   "auto",       "noauto",      "user",
       "nouser",     "users",      "owner",      "group",       "nofail",
       "_netdev",    "comment",    "atime",      "noatime",     "diratime",
       "nodiratime", "relatime",   "norelatime", "strictatime", "nostrictatime",
       "lazytime",   "nolazytime", "silent",     "loud",        "iversion",
       "noiversion"});
  return option.starts_with("x-") || option.starts_with("X-") ||
         std::ranges::contains(kNames, NameOf(option));
}

Status AddHelperOptions(std::string_view list, std::vector<std::string>& command) {
  constexpr auto kOwnOptions =
      std::to_array<std::string_view>({"password-file", "password-command", "idle", "listen"});
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string> options, SplitMountOptions(list));
  for (const std::string& option : options) {
    const std::string name(NameOf(option));
    if (name == "remount")
      return Fail(Failure::kBadInput,
                  "a vault cannot be remounted; unmount it, and mount it again");
    if (!std::ranges::contains(kOwnOptions, name)) {
      command.insert(command.end(), {"-o", '"' + option + '"'});
    } else if (option.size() > name.size() + 1) {
      command.insert(command.end(), {"--" + name, option.substr(name.size() + 1)});
    } else {
      return Fail(Failure::kBadInput, "the mount option " + name + " needs '=' and a value");
    }
  }
  return Ok();
}

}  // namespace

StatusOr<std::vector<std::string>> SplitMountOptions(std::string_view list) {
  std::vector<std::string> options(1);
  bool is_quoted = false;
  for (const char letter : list) {
    if (letter == '"') {
      is_quoted = !is_quoted;
    } else if (letter == ',' && !is_quoted) {
      options.emplace_back();
    } else {
      options.back().push_back(letter);
    }
  }
  // They are not quoted back: a password command may hold the password.
  if (is_quoted)
    return Fail(Failure::kBadInput, "the mount options have a '\"' that is not closed");
  std::erase_if(options, IsForOthers);
  return options;
}

bool IsMountHelper(std::string_view program) {
  return program.substr(program.rfind('/') + 1).starts_with("mount.");
}

StatusOr<std::vector<std::string>> TranslateHelperCall(std::span<const std::string> words) {
  Status usage = Fail(Failure::kBadInput,
                      "this is for mount(8): mount -t fuse.cipherfs VAULT DIR [-o OPTIONS]");
  if (words.size() < 2) return usage;
  std::vector<std::string> command = {"mount"};
  bool pretends = false;
  for (size_t at = 2; at < words.size(); ++at) {
    const std::string& word = words[at];
    if (word == "-o" && at + 1 < words.size()) {
      CFS_RETURN_IF_ERROR(AddHelperOptions(words[++at], command));
    } else if (word == "-t") {
      ++at;
    } else if (word.starts_with('-') && word.find_first_not_of("sfnv", 1) == std::string::npos) {
      pretends |= word.contains('f');
    } else {
      return usage;
    }
  }
  command.insert(command.end(), {"--", words[0], words[1]});
  if (pretends) command.clear();
  return command;
}

}  // namespace cipherfs
