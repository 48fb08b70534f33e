#include "tools/commands/parts.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <vector>

#include "tools/cli/password_source.h"
#include "tools/output/json.h"
#include "tools/output/text.h"
#include "tools/system/descriptor.h"
#include "tools/system/mount_table.h"
#include "vault/members/armour.h"
#include "vault/new_vault.h"

namespace cipherfs {

Parameter ActionOperand(std::vector<std::string> actions) {
  std::string help =
      absl::StrJoin(actions.begin(), actions.end() - 1, ", ") + " or " + actions.back();
  return {"ACTION", "", std::move(help), Parameter::Count::kRequired, std::move(actions)};
}

Parameter VaultOperand() {
  return {"VAULT", "", "The vault's directory, or its mount point", Parameter::Count::kRequired};
}

Parameter KeyOperand() {
  return {"KEY", "", "A path from the top of the vault", Parameter::Count::kRequired};
}

Parameter JsonOption() { return {"--json", "", "Print one JSON object"}; }

Status CheckNewVault(const std::string& vault, const CreateOptions& options) {
  CFS_ASSIGN_OR_RETURN(const std::optional<MountEntry> mount, FindMountAt(vault));
  if (!mount) return CheckCanCreateVault(vault, options);
  return Fail(Failure::kOther,
              vault + " is the mount point of " + mount->source + "; choose a new directory");
}

std::string HostName() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

StatusOr<std::string> ReadArmouredFile(const std::string& path) {
  Descriptor file;
  if (!NamesStandardInput(path)) {
    CFS_ASSIGN_OR_RETURN(file, Descriptor::Open(path, O_RDONLY));
  }
  std::string text(kMaxArmourTextBytes + 1, '\0');
  size_t size = 0;
  while (size < text.size()) {
    CFS_ASSIGN_OR_RETURN(const size_t count, ReadSome(file.is_open() ? file.get() : STDIN_FILENO,
                                                      MutableBytes(text).subspan(size), path));
    if (count == 0) break;
    size += count;
  }
  text.resize(size);
  return text;
}

std::string DescribePending(const rpc::Pending& pending) {
  return (pending.bytes() > 0 ? FormatSize(pending.bytes()) + " will be freed"
                              : "Merging small packs will end") +
         " once these devices, and then the one that collected, have synced: " +
         absl::StrJoin(pending.devices(), ", ") +
         (pending.awaits_copy() ? ". A vault directory was copied or restored, and the other copy "
                                  "is awaited too; if it is gone, run 'cipherfs gc --forget-copies'"
                                : "");
}

JsonObject& AddPending(const rpc::Pending& pending, JsonObject& object) {
  return object.Count("condemned_bytes", pending.bytes())
      .Texts("awaited_devices", {pending.devices().begin(), pending.devices().end()});
}

std::string AsOptions(const rpc::Retention& retention) {
  std::vector<std::string> words;
  if (retention.has_keep_last())
    words.push_back(absl::StrCat("--keep-last ", retention.keep_last()));
  if (retention.has_keep_within_seconds()) {
    words.push_back("--keep-within " + FormatDuration(retention.keep_within_seconds()));
  }
  if (retention.has_keep_daily()) {
    words.push_back(absl::StrCat("--keep-daily ", retention.keep_daily()));
  }
  if (retention.deleted()) words.emplace_back("--deleted");
  if (!words.empty() && !retention.key().empty()) words.insert(words.begin(), retention.key());
  return absl::StrJoin(words, " ");
}

}  // namespace cipherfs
