#pragma once

#include <gmock/gmock.h>

#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "tests/mounted/vault_fixture.h"
#include "vault/new_vault.h"
#include "vault/sync/devices.h"

namespace cipherfs {

// Several devices of one vault. Each is a directory in the scratch directory; the first is "vault".
class DevicesFixture : public VaultFixture {
 protected:
  using Json = nlohmann::json;

  Outcome Try(Words arguments, std::string_view input = {}) const {
    const auto process = Start(std::move(arguments), {.environment = environment_});
    process->Feed(input);
    return process->Finish();
  }
  // Returns the standard output. Throws unless it succeeds.
  std::string Do(const Words& arguments, std::string_view input = {}) const {
    const Outcome outcome = Try(arguments, input);
    if (outcome.code != 0) throw std::runtime_error(arguments[0] + " failed: " + outcome.err);
    return outcome.out;
  }
  Json Query(Words arguments) const {
    arguments.emplace_back("--json");
    return Json::parse(Do(arguments));
  }
  Words Each(const char* field, const Words& query) const {
    Words values;
    for (const Json page = Query(query); const Json& entry : page.at("entries")) {
      values.push_back(entry.at(field));
    }
    return values;
  }
  Words Keys(const std::string& device) const {
    return Each("key", {"ls", device, "--prefix", ""});
  }

  // Returns the name of the file that holds its request.
  std::string AskToJoin(const std::string& device) const {
    const std::string invitation = MakeFile("invitation", Do({"member", "invite", "vault"}));
    return MakeFile("request", Do({"join", device, "--invite", invitation, "--name", device}));
  }
  // The same through the library, at a cost that makes unlocking instant.
  std::string AskToJoinQuickly(const std::string& device,
                               const std::string& inviter = "vault") const {
    const Invitation invitation = Invitation::Parse(Do({"member", "invite", inviter})).value();
    std::vector<StoreUrl> stores;
    stores.reserve(invitation.stores.size());
    for (const std::string& store : invitation.stores)
      stores.push_back(StoreUrl::FromText(store).value());
    const CreateOptions options{device, kCheapestArgon2Cost, SettingsWithStores(stores)};
    return MakeFile("request", JoinVault(Scratch(device), Password::Parse(kPassword).value(),
                                         invitation, options)
                                   .value()
                                   .text);
  }
  void AddDevice(const std::string& device, const std::string& role = "writer",
                 const std::string& approver = "vault") const {
    Do({"member", "approve", approver, AskToJoinQuickly(device, approver), "--yes", "--role",
        role});
    Do({"sync", device});
  }
  void AddPartialDevice(const std::string& device, const std::string& cache = "default") const {
    Do({"member", "approve", "vault", AskToJoinQuickly(device), "--yes"});
    Do({"config", device, "device_mode", "partial"});
    Do({"config", device, "read_cache_max_bytes", cache});
    Do({"sync", device});
  }
  void Sync(const Words& devices) const {
    for (const std::string& device : devices) Do({"sync", device});
  }
  Json StatusOf(const std::string& device) const { return Query({"status", device}); }
  bool IsLocal(const std::string& device, const std::string& key) const {
    return Query({"ls", device, key}).at("entries").at(0).at("local");
  }

  // The files under a folder of the scratch directory.
  std::vector<std::string> FilesIn(const std::string& folder) const {
    std::vector<std::string> paths;
    if (!std::filesystem::exists(Scratch(folder))) return paths;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(Scratch(folder))) {
      if (entry.is_regular_file() && entry.file_size() > 0) paths.push_back(entry.path());
    }
    return paths;
  }
  uint64_t BytesIn(const std::string& folder) const {
    uint64_t bytes = 0;
    for (const std::string& path : FilesIn(folder)) bytes += std::filesystem::file_size(path);
    return bytes;
  }
  // At one stroke, as a mount may be writing there.
  void TakeAway(const std::string& folder) const {
    std::filesystem::rename(Scratch(folder), Scratch("taken-away"));
  }
  static void FlipAByte(const std::string& path) {
    std::string bytes = ReadWholeFile(path);
    bytes[bytes.size() / 2] ^= 1;
    WriteWholeFile(path, bytes);
  }

  // A script in which `soon COMMAND...` waits for the command to succeed; `holds FILE TEXT` is one.
  testing::AssertionResult Patiently(const std::string& script) const {
    return Succeeded(Shell(R"(
      soon() { for _ in {1..600}; do "$@" && return; sleep 0.1; done; echo "never: $*" >&2; false; }
      holds() { [[ $(cat "$1" 2>/dev/null) == "$2" ]]; }
    )" + script));
  }

  // At DEVICE.mount.
  void MountDevice(const std::string& device, const Words& options = {}) {
    vault_ = Scratch(device);
    mount_point_ = vault_ + ".mount";
    std::filesystem::create_directory(mount_point_);
    Mount(options);
  }

  std::map<std::string, std::string> environment_;
};

// The devices "vault" and "second", both mounted, which sync through the directory "store".
class TwoMountsFixture : public DevicesFixture {
 protected:
  void SetUp() override {
    DevicesFixture::SetUp();
    Do({"store", "add", "vault", "store"});
    AddDevice("second");
    MountDevice("vault");
    MountDevice("second");
  }
};

}  // namespace cipherfs
