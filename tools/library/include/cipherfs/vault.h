#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "cipherfs/error.h"

// A vault, used with no mount. A key is a path inside it with no leading slash, in which symbolic
// links are not followed.

namespace libcipherfs {

struct Entry {
  enum class Type { kFile, kDirectory, kSymlink, kSpecial };

  std::string key;
  Type type = Type::kFile;
  std::uint64_t size = 0;
  std::chrono::sys_time<std::chrono::milliseconds> modified;
};

struct Version {
  std::string id;
  std::uint64_t size = 0;
  std::chrono::sys_time<std::chrono::milliseconds> saved;
};

// One version of a file, whatever is saved after it was opened. Thread-safe.
class File {
 public:
  File(File&&) noexcept;
  File& operator=(File&&) noexcept;
  ~File();

  std::uint64_t size() const;
  // Returns less than out.size() only at the end. Decrypts only what the range touches and, on a
  // Partial device, fetches that from a store.
  std::size_t Read(std::uint64_t offset, std::span<char> out) const;

 private:
  friend class Vault;
  struct State;
  explicit File(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Holds the vault's lock until it, and the files opened from it, are destroyed. Thread-safe.
class Vault {
 public:
  enum class Access { kRead, kWrite };

  // The password is the first line of `password`, as for the command. Recovers from a crash.
  Vault(std::string_view directory, std::string_view password, Access access = Access::kRead);
  Vault(Vault&&) noexcept;
  Vault& operator=(Vault&&) noexcept;
  ~Vault();

  // The current version, or the one with an id from ForEachVersion.
  File Open(std::string_view key, std::string_view version = {}) const;

  // Saves one new version durably, making parent directories, or changes nothing. `source` fills
  // some of its argument and returns how much: 0 at the end. What it throws is passed on.
  void Put(std::string_view key, const std::function<std::size_t(std::span<char>)>& source);

  // Both go on while `visit` returns true.
  // The entries of a directory in byte order of their names. The empty key is the top.
  void ForEachEntry(std::string_view key, const std::function<bool(const Entry&)>& visit) const;
  // The versions of a path, newest first.
  void ForEachVersion(std::string_view key, const std::function<bool(const Version&)>& visit) const;

  // Publishes to the vault's stores and fetches from them, until nothing is left.
  void Sync();

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace libcipherfs
