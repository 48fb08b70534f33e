#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/status.h"
#include "vault/types.h"

namespace cipherfs {

class FileHandle;
class Vault;

// The part of the archive that something lies in.
struct Scope {
  enum class Kind : uint8_t {
    kTop,
    kSnapshots,
    kTimes,
    kTimeLink,  // A name for a time that moves, such as "2h". It leads to that of `at`.
    kMoment,    // The tree as it was `at` some moment.
    kPath,      // The versions of `key`, and the paths beneath it.
    kVersion,   // One of those.
  };

  Kind kind = Kind::kTop;
  Moment at = {};
  std::string key = {};
  VersionId version = {};

  // Whether it and its entries stay as they are, unless a ChangeListener hears otherwise.
  bool is_settled() const {
    return kind != Kind::kTimeLink && kind != Kind::kPath && kind != Kind::kVersion;
  }

  friend bool operator==(const Scope&, const Scope&) = default;
  template <class H>
  friend H AbslHashValue(H state, const Scope& scope) {
    return H::combine(std::move(state), scope.kind, scope.at, scope.key, scope.version);
  }
};

// A vault's past as a read-only tree:
//
//   snapshots/NAME/...   at/TIME/...   history/KEY/TIME-VERSION.EXT
//
// Each thing in it is a scope and a node. Thread-safe.
class Archive {
 public:
  struct Entry {
    Scope scope;
    Attributes attributes;
    std::string name = {};  // These two only in listings.
    std::string position = {};
  };

  explicit Archive(Vault& vault) : vault_(vault) {}

  // Tells the thing from all that could differ from it, as diff trusts equal numbers.
  static uint64_t InodeNumberOf(const Scope& scope, const Attributes& attributes);

  Entry Top() const;
  StatusOr<Attributes> GetAttributes(const Scope& scope, NodeId node) const;
  // A TIME that is ambiguous is EINVAL.
  StatusOr<std::optional<Entry>> Lookup(const Scope& scope, NodeId directory,
                                        std::string_view name) const;
  // The rest are as in Vault.
  StatusOr<std::vector<Entry>> List(const Scope& scope, NodeId directory, std::string_view after,
                                    size_t limit) const;
  StatusOr<std::optional<std::string>> FindPosition(
      const Scope& scope, NodeId directory,
      const std::function<bool(std::string_view)>& matches) const;
  StatusOr<std::string> ReadLink(const Scope& scope, NodeId node) const;
  StatusOr<std::optional<std::string>> GetXattr(const Scope& scope, NodeId node,
                                                std::string_view name) const;
  StatusOr<std::vector<std::string>> ListXattrs(const Scope& scope, NodeId node) const;
  StatusOr<std::unique_ptr<FileHandle>> Open(const Scope& scope, NodeId file) const;

 private:
  StatusOr<Entry> EntryOf(Scope scope, NodeId node = kRootNode) const;
  Attributes OwnAttributes(const Scope& scope) const;
  StatusOr<Attributes> VersionAttributes(const Scope& scope, NodeId file) const;
  StatusOr<std::optional<Entry>> LookupTime(std::string_view name) const;
  StatusOr<std::optional<Entry>> LookupInPath(const std::string& key, std::string_view name) const;
  StatusOr<std::vector<Entry>> ListNamedScopes(const Scope& scope, std::string_view after,
                                               size_t limit) const;
  Status ListVersions(const std::string& key, std::string_view token, size_t limit,
                      std::vector<Entry>& entries) const;
  Status ListSubpaths(const std::string& key, std::string first, size_t limit,
                      std::vector<Entry>& entries) const;

  Vault& vault_;
};

}  // namespace cipherfs
