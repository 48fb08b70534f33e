#pragma once

#include <string>
#include <vector>

#include "storage/base/status.h"
#include "tools/cli/command.h"
#include "vault/keys/password.h"
#include "vault/keys/recovery_key.h"

namespace cipherfs {

// `parameters`, then --password-file and --password-command.
std::vector<Parameter> WithPasswordOptions(std::vector<Parameter> parameters);

// Whether `path` is a way to say standard input.
bool NamesStandardInput(const std::string& path);

class PasswordSource {
 public:
  // The options, else the environment, else the terminal. Reads nothing yet.
  static StatusOr<PasswordSource> From(const Arguments& arguments);
  // The terminal, if `path` is empty.
  static PasswordSource FileOrTerminal(std::string path);

  bool UsesStandardInput() const { return NamesStandardInput(file_); }

  StatusOr<Password> Read(const std::string& vault) const;
  // Asks twice if it is typed, since nothing else would show a slip.
  StatusOr<Password> ReadNew(const std::string& vault) const;

 private:
  std::string file_;
  std::string command_;
};

StatusOr<RecoveryKey> ReadRecoveryKey(const std::string& path);

}  // namespace cipherfs
