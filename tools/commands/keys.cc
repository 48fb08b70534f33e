// init and passwd.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "tools/cli/password_source.h"
#include "tools/commands/commands.h"
#include "tools/commands/find_vault.h"
#include "tools/commands/store_parts.h"
#include "tools/output/console.h"
#include "tools/system/interrupt.h"
#include "vault/new_vault.h"
#include "vault/sync/devices.h"
#include "vault/sync/sync.h"
#include "vault/vault.h"
#include "vault/vault_directory.h"

namespace cipherfs {
namespace {

// Where the recovery key goes. It is opened before the password is asked for, and left as it was
// found unless Keep is called.
class KeyOutput {
 public:
  KeyOutput() = default;
  KeyOutput(const KeyOutput&) = delete;
  KeyOutput& operator=(const KeyOutput&) = delete;
  ~KeyOutput() {
    if (kept_) return;
    std::error_code ignored;
    if (is_regular_) std::filesystem::resize_file(path_, 0, ignored);
    if (created_) std::filesystem::remove(path_, ignored);
  }

  Status UseFile(const std::string& path) {
    StatusOr<Descriptor> file = Descriptor::Open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    path_ = path;
    created_ = file.ok();
    if (SystemErrorOf(file.status()) == EEXIST) file = Descriptor::Open(path, O_WRONLY);
    CFS_ASSIGN_OR_RETURN(file_, std::move(file));
    struct stat found{};
    if (fstat(file_.get(), &found) != 0) return SystemError(errno, "cannot look up " + path);
    if (S_ISREG(found.st_mode) && found.st_size > 0) {
      return Fail(Failure::kOther,
                  path + " exists, and may hold another vault's recovery key; name a new file");
    }
    is_regular_ = S_ISREG(found.st_mode);
    return Ok();
  }

  Status Write(std::string_view key) const {
    SecretBytes line(key);
    line.Append("\n");
    if (is_regular_) fchmod(file_.get(), 0600);
    CFS_RETURN_IF_ERROR(
        WriteAll(file_.is_open() ? file_.get() : STDOUT_FILENO, line.Reveal(), path_));
    if (is_regular_ && fsync(file_.get()) != 0) return SystemError(errno, "cannot save " + path_);
    return Ok();
  }

  void Keep() { kept_ = true; }

 private:
  std::string path_ = "standard output";
  Descriptor file_;
  bool created_ = false;
  bool is_regular_ = false;
  bool kept_ = false;
};

Status PublishNewVault(const std::string& path, const Password& password, const StoreUrl& store) {
  CFS_ASSIGN_OR_RETURN(auto unlocked, UnlockedVault::Unlock(path, password));
  CFS_ASSIGN_OR_RETURN(const auto vault, Vault::Open(std::move(unlocked), {}));
  Status status = AddStore(*vault, store);
  if (status.ok()) status = SyncVault(*vault).status();
  status.Update(vault->Close());
  return status;
}

Status Init(const Arguments& arguments) {
  const std::string& vault = arguments["VAULT"];
  const std::optional<std::string> key_file = arguments.Find("--recovery-key-out");
  CFS_ASSIGN_OR_RETURN(const PasswordSource source, PasswordSource::From(arguments));
  CreateOptions options{.device_name = arguments.Find("--name").value_or(HostName())};
  CFS_RETURN_IF_ERROR(CheckNewVault(vault, options));
  CFS_ASSIGN_OR_RETURN(const std::optional<StoreUrl> store, FindStore(arguments, "--store"));
  if (store) {
    CFS_RETURN_IF_ERROR(CheckStoreIsApart(*store, vault));
    CFS_ASSIGN_OR_RETURN(const auto opened, OpenWithoutVault(*store));
    CFS_RETURN_IF_ERROR(PrepareEmptyStore(*opened, SystemRandom()));
  }
  KeyOutput output;
  if (key_file) {
    CFS_RETURN_IF_ERROR(CheckOutsideVault(*key_file, vault));
    CFS_RETURN_IF_ERROR(output.UseFile(*key_file));
  }

  CFS_ASSIGN_OR_RETURN(const Password password, source.ReadNew(vault));
  options.save_recovery_key = [&](std::string_view key) {
    CFS_RETURN_IF_ERROR(CheckInterrupt());
    return Annotate(output.Write(key), "no vault was made, as its recovery key would be lost");
  };
  CFS_RETURN_IF_ERROR(CreateVault(vault, password, options).status());
  output.Keep();

  Tell("Made the vault " + vault + ". Its recovery key is " +
       (key_file ? "in " + *key_file : "printed only this once") + ".");
  Tell("Keep that key safe and off this machine: it is the only way in without the password.");
  Tell("Deleted and overwritten files keep their space until you run 'retire' and 'gc'.");
  Tell("'cipherfs mount VAULT DIR' shows it in an empty directory.");
  if (!store) return Ok();
  return Annotate(PublishNewVault(vault, password, *store),
                  "the vault is made, but 'cipherfs store add' must be run for its store");
}

Status Passwd(const Arguments& arguments) {
  CFS_ASSIGN_OR_RETURN(const PasswordSource old_source, PasswordSource::From(arguments));
  const auto new_source =
      PasswordSource::FileOrTerminal(arguments.Find("--new-password-file").value_or(""));
  // The key file is changed from here even while the vault is mounted: a daemon never runs Argon2.
  CFS_ASSIGN_OR_RETURN(const std::string vault, VaultDirectoryOf(arguments["VAULT"]));
  if (Status probe = ProbeVault(vault); FailureOf(probe) != Failure::kInUse) {
    CFS_RETURN_IF_ERROR(std::move(probe));
  }

  if (const std::optional<std::string> key_file = arguments.Find("--recovery-key-file")) {
    CFS_ASSIGN_OR_RETURN(const RecoveryKey key, ReadRecoveryKey(*key_file));
    CFS_ASSIGN_OR_RETURN(const Password new_password, new_source.ReadNew(vault));
    CFS_RETURN_IF_ERROR(ResetPassword(vault, key, new_password));
  } else {
    CFS_ASSIGN_OR_RETURN(const Password old_password, old_source.Read(vault));
    // Before a new one is typed twice in vain.
    if (!arguments.Has("--new-password-file"))
      CFS_RETURN_IF_ERROR(CheckPassword(vault, old_password));
    CFS_ASSIGN_OR_RETURN(const Password new_password, new_source.ReadNew(vault));
    CFS_RETURN_IF_ERROR(ChangePassword(vault, old_password, new_password));
  }
  Tell("Changed the password of " + vault + ".");
  return Ok();
}

}  // namespace

Command InitCommand() {
  return {.name = "init",
          .summary = "Make a vault and print its recovery key",
          .parameters = WithPasswordOptions(WithS3Options({
              {"VAULT", "", "A new or empty directory", Parameter::Count::kRequired},
              {"--name", "DEVICE", "This device's name (default: the host name)"},
              {"--recovery-key-out", "FILE", "Write the recovery key to FILE instead"},
              {"--store", "URL", "Sync through this empty directory, or s3://BUCKET/PREFIX"},
          })),
          .run = Init,
          .example = "~/vault --recovery-key-out /media/stick/vault.key",
          .guesses = {"create", "new"}};
}

Command PasswdCommand() {
  return {.name = "passwd",
          .summary = "Change or reset this device's password",
          .parameters = WithPasswordOptions({
              VaultOperand(),
              {"--new-password-file", "FILE", "Read the new password from FILE"},
              {"--recovery-key-file", "FILE", "Use the recovery key in place of the old password"},
          }),
          .run = Passwd,
          .example = "~/vault",
          .guesses = {"password"}};
}

}  // namespace cipherfs
