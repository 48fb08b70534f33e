#pragma once

#include <optional>
#include <string>

#include "tools/cli/command.h"
#include "tools/service/service.pb.h"

// Pieces that several commands share.
namespace cipherfs {

class JsonObject;
struct CreateOptions;

Parameter ActionOperand(std::vector<std::string> actions);
Parameter VaultOperand();
Parameter KeyOperand();
Parameter JsonOption();

// For a directory that is to become a vault. Changes nothing.
Status CheckNewVault(const std::string& vault, const CreateOptions& options);
std::string HostName();
// An invitation or a request, from a file or standard input. A longer file than either can be is
// cut just past the limit, for the parser to refuse.
StatusOr<std::string> ReadArmouredFile(const std::string& path);

inline std::optional<std::string> UnlessEmpty(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

// What a collection waits for, as a phrase and as members of `object`.
std::string DescribePending(const rpc::Pending& pending);
JsonObject& AddPending(const rpc::Pending& pending, JsonObject& object);

// The options of `retire` that give this policy. Empty if it retires nothing.
std::string AsOptions(const rpc::Retention& retention);

}  // namespace cipherfs
