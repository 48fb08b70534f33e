#include "cipherfs/vault.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "tools/cli/exit_code.h"
#include "tools/output/text.h"
#include "vault/history/history.h"
#include "vault/paths/listing.h"
#include "vault/paths/transfer.h"
#include "vault/sync/sync.h"
#include "vault/vault.h"

namespace libcipherfs {
namespace {

void Check(const cipherfs::Status& status) {
  if (status.ok()) return;
  throw Error(static_cast<Error::Kind>(cipherfs::ExitCodeOf(status)),
              std::string(cipherfs::MessageOf(status)));
}

template <class Value>
Value Checked(cipherfs::StatusOr<Value> result) {
  Check(result.status());
  return *std::move(result);
}

std::chrono::sys_time<std::chrono::milliseconds> TimeOf(cipherfs::Timestamp time) {
  return std::chrono::sys_time(std::chrono::milliseconds(cipherfs::ToMilliseconds(time)));
}

Entry::Type TypeOf(uint32_t mode) {
  if (S_ISREG(mode)) return Entry::Type::kFile;
  if (S_ISDIR(mode)) return Entry::Type::kDirectory;
  return S_ISLNK(mode) ? Entry::Type::kSymlink : Entry::Type::kSpecial;
}

template <class List, class Visit>
void ForEachInPages(List list, cipherfs::Vault& vault, std::string_view key, Visit visit) {
  for (std::optional<std::string> token = ""; token;) {
    const auto page = Checked(list(vault, key, cipherfs::kMaxPageEntries, *token));
    token = std::ranges::all_of(page.entries, visit) ? page.next : std::nullopt;
  }
}

}  // namespace

struct File::State {
  std::shared_ptr<cipherfs::Vault> vault;
  std::unique_ptr<cipherfs::FileHandle> handle;  // Null for an empty file.
};

File::File(std::unique_ptr<State> state) : state_(std::move(state)) {}
File::File(File&&) noexcept = default;
File& File::operator=(File&&) noexcept = default;
File::~File() = default;

uint64_t File::size() const { return state_->handle ? state_->handle->size() : 0; }

size_t File::Read(uint64_t offset, std::span<char> out) const {
  return state_->handle ? Checked(state_->handle->Read(offset, out)) : 0;
}

struct Vault::State {
  std::shared_ptr<cipherfs::Vault> vault;
};

Vault::Vault(std::string_view directory, std::string_view password, Access access)
    : state_(std::make_unique<State>()) {
  auto unlocked = Checked(
      cipherfs::UnlockedVault::Unlock(directory, Checked(cipherfs::Password::Parse(password))));
  state_->vault =
      Checked(cipherfs::Vault::Open(std::move(unlocked), {.read_only = access == Access::kRead}));
}

Vault::Vault(Vault&&) noexcept = default;
Vault& Vault::operator=(Vault&&) noexcept = default;
Vault::~Vault() = default;

File Vault::Open(std::string_view key, std::string_view version) const {
  std::optional<cipherfs::VersionId> id;
  if (!version.empty()) id = Checked(cipherfs::ParseVersionId(version));
  return File(std::make_unique<File::State>(state_->vault,
                                            Checked(cipherfs::OpenKey(*state_->vault, key, id))));
}

void Vault::Put(std::string_view key, const std::function<size_t(std::span<char>)>& source) {
  // The core is not written to be unwound.
  std::exception_ptr thrown;
  const auto saved = cipherfs::PutFile(
      *state_->vault, key, [&](std::span<char> out) -> cipherfs::StatusOr<size_t> {
        try {
          const size_t count = source(out);
          if (count <= out.size()) return count;
          return cipherfs::Fail(cipherfs::Failure::kBadInput,
                                "the source gave more than it had room for");
        } catch (...) {
          thrown = std::current_exception();
          return absl::CancelledError();
        }
      });
  if (thrown) std::rethrow_exception(thrown);
  Check(saved.status());
}

void Vault::ForEachEntry(std::string_view key,
                         const std::function<bool(const Entry&)>& visit) const {
  ForEachInPages(cipherfs::ListKey, *state_->vault, key, [&](const cipherfs::KeyEntry& entry) {
    return visit({entry.key, TypeOf(entry.attributes.mode), entry.attributes.size,
                  TimeOf(entry.attributes.mtime)});
  });
}

void Vault::ForEachVersion(std::string_view key,
                           const std::function<bool(const Version&)>& visit) const {
  ForEachInPages(cipherfs::ListHistory, *state_->vault, key,
                 [&](const cipherfs::HistoryEntry& entry) {
                   return visit({entry.version.Hex(), entry.size, TimeOf(entry.saved)});
                 });
}

void Vault::Sync() { Check(cipherfs::SyncVault(*state_->vault).status()); }

}  // namespace libcipherfs
