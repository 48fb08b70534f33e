#include <cipherfs/vault.h>
#include <gmock/gmock.h>

#include <optional>
#include <stdexcept>

#include "tests/mounted/vault_fixture.h"

namespace cipherfs {
namespace {

using Access = libcipherfs::Vault::Access;
using Kind = libcipherfs::Error::Kind;
using testing::ElementsAre;

class LibraryTest : public VaultFixture {
 protected:
  static void Put(libcipherfs::Vault& vault, std::string_view key, std::string_view bytes) {
    vault.Put(key, [&](std::span<char> out) {
      const size_t count = bytes.copy(out.data(), out.size());
      bytes.remove_prefix(count);
      return count;
    });
  }
  static std::string Read(const libcipherfs::File& file) {
    std::string bytes(file.size() + 1, '?');
    bytes.resize(file.Read(0, bytes));
    return bytes;
  }
  static std::optional<Kind> FailureOf(const std::function<void()>& call) {
    try {
      call();
    } catch (const libcipherfs::Error& error) {
      return error.kind();
    }
    return std::nullopt;
  }
};

TEST_F(LibraryTest, WritesListsAndReadsEveryVersion) {
  std::optional<libcipherfs::Vault> vault(std::in_place, vault_, kPassword, Access::kWrite);
  Put(*vault, "d/note", "first");
  const libcipherfs::File first = vault->Open("d/note");
  Put(*vault, "d/note", "second");
  Put(*vault, "d/empty", "");

  Words seen;
  vault->ForEachVersion("d/note", [&](const libcipherfs::Version& version) {
    seen.push_back(Read(vault->Open("d/note", version.id)));
    return true;
  });
  vault->ForEachEntry("d", [&](const libcipherfs::Entry& entry) {
    seen.push_back(entry.key + "=" + Read(vault->Open(entry.key)));
    return false;
  });
  EXPECT_THAT(seen, ElementsAre("second", "first", "d/empty="));
  vault.reset();
  EXPECT_EQ(Read(first), "first");
}

TEST_F(LibraryTest, SyncPublishesWhatWasPut) {
  ASSERT_TRUE(Succeeded(Cipherfs({"store", "add", vault_, "store"})));
  {
    libcipherfs::Vault vault(vault_, kPassword, Access::kWrite);
    Put(vault, "note", "text");
    vault.Sync();
  }
  EXPECT_THAT(Cipherfs({"status", vault_, "--json"}).out,
              testing::HasSubstr(R"("safe_to_remove":true)"));
}

TEST_F(LibraryTest, FailuresHaveKindsAndChangeNothing) {
  EXPECT_EQ(FailureOf([&] { libcipherfs::Vault(vault_, "wrong"); }), Kind::kWrongPassword);
  EXPECT_EQ(FailureOf([&] { libcipherfs::Vault(mount_point_, kPassword); }), Kind::kNotAVault);
  EXPECT_EQ(FailureOf([&] {
              libcipherfs::Vault reader(vault_, kPassword);
              Put(reader, "note", "text");
            }),
            Kind::kNotPermitted);

  libcipherfs::Vault vault(vault_, kPassword, Access::kWrite);
  EXPECT_EQ(FailureOf([&] { libcipherfs::Vault(vault_, kPassword); }), Kind::kInUse);
  EXPECT_THROW(vault.Put("note", [](std::span<char>) -> size_t { throw std::range_error(""); }),
               std::range_error);
  EXPECT_EQ(
      FailureOf([&] { vault.Put("note", [](std::span<char> out) { return out.size() + 1; }); }),
      Kind::kBadInput);
  EXPECT_EQ(FailureOf([&] { vault.Open("note"); }), Kind::kNoSuchKey);
}

}  // namespace

}  // namespace cipherfs
