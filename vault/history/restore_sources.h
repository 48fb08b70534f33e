#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "vault/history/likeness.h"
#include "vault/history/past_name.h"
#include "vault/history/restore.h"

namespace cipherfs {

class DeleteWindow;

// What a restore copies from: one version, the tree at a moment, or what was deleted.
class RestoreSource {
 public:
  struct Item {
    enum class Action : uint8_t { kRestore, kOnlySearch, kDeletedEarlier, kTemporary, kSuperseded };

    std::string name;
    NodeId node;
    Action action = Action::kRestore;
    DirectorySet directories = {};          // To list, if it is a directory.
    PastName origin = {};                   // The name that it has in the source.
    std::optional<VersionId> version = {};  // For a source of one version.
    // For undeleting: the recursive delete that removed `window_directories`.
    std::shared_ptr<DeleteWindow> delete_window = {};
    DirectorySet window_directories = {};
    std::string next = {};  // The position after it in its listing.
  };
  struct Listing {
    std::vector<Item> items = {};
    std::optional<std::string> next = {};
  };

  static std::unique_ptr<RestoreSource> OfVersion(NodeId file, VersionId version);
  static std::unique_ptr<RestoreSource> OfMoment(const Moment& at);
  virtual ~RestoreSource() = default;

  // Each time that the tree's lock is taken, before the other calls.
  virtual Status Begin(Tree& tree) = 0;

  virtual StatusOr<Item> Find(std::span<const std::string_view> names) = 0;
  // The files that belong to `file` if it is a SQLite database. Each item's name is its suffix.
  virtual StatusOr<std::vector<Item>> FindSidecars(const Item& file) = 0;
  // The item called `name` in the directory of `item`. Only a source of a moment finds any.
  virtual StatusOr<std::optional<Item>> FindSibling(const Item& /*item*/,
                                                    std::string_view /*name*/) {
    return std::nullopt;
  }
  virtual StatusOr<Listing> List(const Item& directory, const std::string& position) = 0;
  // Empty if its content is retired. Otherwise that is safe to name while the lock is held.
  virtual StatusOr<std::optional<Likeness>> Describe(const Item& item) = 0;
  // Whether the directory had nothing of this name that could take the entry's place.
  virtual StatusOr<bool> Lacks(const Item& directory, const DirectoryEntry& entry) = 0;
};

}  // namespace cipherfs
