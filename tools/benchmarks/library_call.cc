// Opens a vault, makes one call of the library, and prints the seconds that the call took.
// Usage: library_call VAULT PASSWORD_FILE CALL [KEY [FILE]]

#include <chrono>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include "vault/check/check.h"
#include "vault/history/history.h"
#include "vault/maintenance/collect.h"
#include "vault/paths/listing.h"
#include "vault/paths/transfer.h"
#include "vault/sync/sync.h"
#include "vault/vault.h"

namespace cipherfs {
namespace {

Status Put(Vault& vault, const std::string& key, const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return PutFile(vault, key,
                 [&](MutableBytes out) -> StatusOr<size_t> {
                   file.read(out.data(), static_cast<std::streamsize>(out.size()));
                   if (file.fail() && !file.eof())
                     return Fail(Failure::kOther, "cannot read " + path);
                   return static_cast<size_t>(file.gcount());
                 })
      .status();
}

template <class List>
Status ReadAllPages(List list, Vault& vault, const std::string& key) {
  for (std::optional<std::string> token = ""; token;) {
    CFS_ASSIGN_OR_RETURN(const auto page, list(vault, key, kMaxPageEntries, *token));
    token = page.next;
  }
  return Ok();
}

Status Call(Vault& vault, const std::string& call, const std::string& key,
            const std::string& file) {
  const ByteSink discard = [](std::string_view) { return Ok(); };
  if (call == "put") return Put(vault, key, file);
  if (call == "get") return GetFile(vault, key, discard).status();
  if (call == "get-range") return GetFile(vault, key, discard, {kMiB, 4 * kKiB}).status();
  if (call == "ls") return ReadAllPages(ListKey, vault, key);
  if (call == "ls-prefix") return ReadAllPages(ListPrefix, vault, key);
  if (call == "history") return ReadAllPages(ListHistory, vault, key);
  if (call == "sync") return SyncVault(vault).status();
  if (call == "gc") return Collect(vault).status();
  if (call != "check" && call != "check-data")
    return Fail(Failure::kBadInput, call + " is not a call");
  const auto report = [](const Problem& problem) { return Damage(problem.description); };
  return CheckVault(vault, {.read_data = call == "check-data", .report = report}).status();
}

Status Run(std::vector<std::string> words) {
  words.resize(5);
  std::string line;
  std::getline(std::ifstream(words[1]), line);
  CFS_ASSIGN_OR_RETURN(const Password password, Password::Parse(line));
  CFS_ASSIGN_OR_RETURN(auto unlocked, UnlockedVault::Unlock(words[0], password));
  CFS_ASSIGN_OR_RETURN(const auto vault, Vault::Open(std::move(unlocked)));
  const auto start = std::chrono::steady_clock::now();
  CFS_RETURN_IF_ERROR(Call(*vault, words[2], words[3], words[4]));
  std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()
            << "\n";
  return vault->Close();
}

}  // namespace
}  // namespace cipherfs

int main(int argc, char** argv) {
  const cipherfs::Status status = cipherfs::Run({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << "library_call: " << cipherfs::MessageOf(status) << "\n";
  return status.ok() ? 0 : 1;
}
