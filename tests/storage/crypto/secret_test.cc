#include "storage/crypto/secret.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <memory>
#include <sstream>
#include <string>

#include "storage/crypto/locked_key.h"

namespace cipherfs {
namespace {

SecretKey SomeKey() { return SecretKey::From(std::string(SecretKey::kSize, 'k')).value(); }

// Whether the kernel lists `flag` for the mapping that holds `address`.
bool HasMappingFlag(const void* address, const std::string& flag) {
  const auto wanted = reinterpret_cast<uintptr_t>(address);
  std::ifstream maps("/proc/self/smaps");
  bool inside = false;
  for (std::string line; std::getline(maps, line);) {
    uintptr_t start = 0;
    uintptr_t end = 0;
    char dash = 0;
    if (std::istringstream(line) >> std::hex >> start >> dash >> end && dash == '-') {
      inside = start <= wanted && wanted < end;
    } else if (inside && line.starts_with("VmFlags:")) {
      return line.contains(" " + flag);
    }
  }
  return false;
}

TEST(SecretKeyTest, IsWipedWhenItDies) {
  std::array<char, sizeof(SecretKey)> storage{};
  std::destroy_at(new (storage.data()) SecretKey(SomeKey()));
  EXPECT_EQ(View(storage), std::string(sizeof(SecretKey), '\0'));
}

TEST(SecretKeyTest, TakesAndMatchesOnlyItsOwnLength) {
  EXPECT_FALSE(SecretKey::From(std::string(31, 'k')));
  EXPECT_TRUE(SomeKey().Matches(std::string(32, 'k')));
  EXPECT_FALSE(SomeKey().Matches(std::string(33, 'k')));
  EXPECT_FALSE(SomeKey().Matches(std::string(31, 'k') + "x"));
}

TEST(SecretBytesTest, KeepsItsContentAsItGrowsShrinksAndMoves) {
  SecretBytes secret("ab");
  for (int i = 0; i < 100; ++i) secret.Append("c");
  EXPECT_EQ(secret.Reveal(), "ab" + std::string(100, 'c'));
  secret.Resize(1);
  secret.Resize(2);
  SecretBytes other("other");
  other = std::move(secret);
  EXPECT_EQ(other.Reveal(), std::string("a\0", 2));
}

TEST(LockedKeyTest, IsLeftOutOfCoreDumps) {
  const LockedKey key(SomeKey());
  EXPECT_EQ(key.get().Reveal(), SomeKey().Reveal());
  EXPECT_TRUE(HasMappingFlag(&key.get(), "dd"));
}

// A sanitizer or RLIMIT_MEMLOCK may prevent locking; a child then does as well as its parent.
TEST(LockedKeyDeathTest, IsLockedAgainAfterAFork) {
  const LockedKey key(SomeKey());
  const bool locked_in_parent = HasMappingFlag(&key.get(), "lo");
  EXPECT_EXIT(
      {
        RelockKeysAfterFork();
        _exit(HasMappingFlag(&key.get(), "lo") == locked_in_parent ? 0 : 1);
      },
      testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace cipherfs
