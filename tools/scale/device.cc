#include "tools/scale/device.h"

#include "storage/base/mutex.h"
#include "storage/stores/open_store.h"
#include "tools/scale/plain_store.h"
#include "vault/new_vault.h"
#include "vault/partial/partial.h"
#include "vault/sync/devices.h"
#include "vault/sync/sync.h"

namespace cipherfs::scale {
namespace {

class LoggedStore final : public Store {
 public:
  LoggedStore(std::unique_ptr<Store> store, const Path& log)
      : Store(store->name()), store_(std::move(store)), log_(log, std::ios::app) {}

  bool ignores_ranges() const override { return store_->ignores_ranges(); }
  Status Create() override { return store_->Create(); }

 private:
  void Log(const char* action, std::string_view key, size_t bytes) {
    const MutexLock lock(mutex_);
    log_ << action << '\t' << key << '\t' << bytes << '\n' << std::flush;  // It may be killed.
  }

  Status DoPut(std::string_view key, std::string_view bytes, const Digest& sha256,
               const StoreCall& call) override {
    Log("put", key, bytes.size());
    return store_->Put(key, bytes, sha256, call);
  }
  ReadResult DoGet(std::string_view key, MutableBytes out, const StoreCall& call) override {
    Log("get", key, out.size());
    return store_->Get(key, out, call);
  }
  ReadResult DoGetRange(std::string_view key, uint64_t offset, MutableBytes out,
                        const StoreCall& call) override {
    Log("range", key, out.size());
    return store_->GetRange(key, offset, out, call);
  }
  Status DoList(std::string_view prefix, const Visitor& visit, const StoreCall& call) override {
    return store_->List(prefix, visit, call);
  }
  Status DoRemove(std::string_view key, const StoreCall& call) override {
    return store_->Remove(key, call);
  }

  const std::unique_ptr<Store> store_;
  Mutex mutex_;
  std::ofstream log_ CFS_GUARDED_BY(mutex_);
};

}  // namespace

Password SharedPassword() { return Password::Parse("cipherfs-scale").value(); }

StatusOr<Json> WithVault(const Path& directory, const DeviceOptions& options,
                         const VaultWork& work) {
  VaultOptions vault_options;
  if (options.is_offline) {
    vault_options.open_store = [&](const StoreUrl&, const StoreOptions& given) {
      return OpenStore({.path = directory / "no-store"}, given);
    };
  } else if (options.transfer_log) {
    vault_options.open_store = [&](const StoreUrl& url, const StoreOptions& given) {
      // Without credentials, each call to the store says so.
      return std::make_unique<LoggedStore>(
          OpenStore(url, WithCredentials(url, given).value_or(given)), *options.transfer_log);
    };
  }
  CFS_ASSIGN_OR_RETURN(auto unlocked, UnlockedVault::Unlock(directory.native(), SharedPassword(),
                                                            {.clock = options.clock}));
  CFS_ASSIGN_OR_RETURN(const auto vault, Vault::Open(std::move(unlocked), vault_options));
  CFS_ASSIGN_OR_RETURN(Json result, work(*vault));
  CFS_RETURN_IF_ERROR(vault->Close());
  return result;
}

Work OnDevice(const Path& directory, const DeviceOptions& options, const VaultWork& work) {
  return [=] { return WithVault(directory, options, work); };
}

Work DoingOnDevice(const Path& directory, const DeviceOptions& options,
                   const std::function<Status(Vault&)>& work) {
  return OnDevice(directory, options, [work](Vault& vault) -> StatusOr<Json> {
    CFS_RETURN_IF_ERROR(work(vault));
    return Json();
  });
}

Status CreateDevice(const Path& directory) {
  return CreateVault(directory.native(), SharedPassword()).status();
}

Status AddMember(Vault& admin, const Path& directory, std::optional<uint64_t> partial_cache_bytes) {
  CFS_ASSIGN_OR_RETURN(const std::string text, InviteDevice(admin));
  CFS_ASSIGN_OR_RETURN(const Invitation invitation, Invitation::Parse(text));
  CreateOptions options{.device_name = directory.filename(),
                        .settings = SettingsWithStores({&ListStores(admin).at(0).url, 1})};
  if (partial_cache_bytes) AddPartialSettings(partial_cache_bytes, options.settings);
  CFS_ASSIGN_OR_RETURN(const SignedRequest asked,
                       JoinVault(directory.native(), SharedPassword(), invitation, options));
  CFS_ASSIGN_OR_RETURN(const JoinRequest request, JoinRequest::Parse(asked.text));
  return ApproveDevice(admin, request, Role::kWriter).status();
}

Json DescribeMembers(Vault& vault) {
  Json members;
  for (const Member& member : ListDevices(vault)) {
    members.push_back({{"name", member.name.value_or("")},
                       {"fingerprint", member.fingerprint},
                       {"role", member.role}});
  }
  return members;
}

void CopyDevice(const Path& from, const Path& to) {
  std::filesystem::remove_all(to);
  std::filesystem::copy(from, to, std::filesystem::copy_options::recursive);
}

StatusOr<Digest> DigestOf(FileHandle& file, ByteRange range) {
  Sha256 hash;
  const ByteSink sink = [&](std::string_view bytes) {
    hash.Update(bytes);
    return Ok();
  };
  CFS_RETURN_IF_ERROR(StreamFile(file, sink, range).status());
  return hash.Finish();
}

}  // namespace cipherfs::scale
