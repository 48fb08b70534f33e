#pragma once

#include <sys/stat.h>

#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "storage/base/bytes.h"
#include "storage/base/clock.h"
#include "storage/base/status.h"

namespace cipherfs {

inline constexpr size_t kMaxNameBytes = 255;
inline constexpr size_t kMaxLinkTargetBytes = 4095;
inline constexpr size_t kMaxLinks = 10'000;
inline constexpr uint64_t kMaxFileBytes = uint64_t{1} << 60U;

// The extended attributes that hold POSIX ACLs, which the vault keeps in step with modes.
inline constexpr std::string_view kAccessAcl = "system.posix_acl_access";
inline constexpr std::string_view kDefaultAcl = "system.posix_acl_default";

// Names one run of records. Each opening of a vault writes a log of its own, chosen at random.
using LogId = uint64_t;

// A record's id: a hybrid logical clock reading in nanoseconds, then its log. "Later" means
// greater. Nodes and versions go by the id of the record that made them.
template <class Tag>
struct BasicId {
  uint64_t time = 0;
  LogId log = 0;

  template <class Other>
  Other As() const {
    return {time, log};
  }
  // 16 bytes that sort as the ids do.
  void AppendTo(std::string& out) const {
    AppendBigEndian(time, out);
    AppendBigEndian(log, out);
  }
  std::string Hex() const {
    std::string bytes;
    AppendTo(bytes);
    return ToHex(bytes);
  }

  friend auto operator<=>(const BasicId&, const BasicId&) = default;
  template <class H>
  friend H AbslHashValue(H state, const BasicId& id) {
    return H::combine(std::move(state), id.time, id.log);
  }
};

using RecordId = BasicId<struct RecordTag>;
using NodeId = BasicId<struct NodeTag>;
using VersionId = BasicId<struct VersionTag>;
using SnapshotId = BasicId<struct SnapshotTag>;
// Names a run of drafts of one open file. Its `time` only counts the runs of its log.
using DraftChain = BasicId<struct DraftChainTag>;

inline constexpr NodeId kRootNode{.time = 1, .log = 0};

// The same on every mount and device; 1 for the root.
inline uint64_t InodeNumber(NodeId node) { return node.time ^ node.log; }

// The name in the root under which a mount shows the past. Nothing new can take it.
inline constexpr std::string_view kArchiveName = ".cipherfs";

// A state of the tree: a snapshot, a wall time or, with neither, the present.
struct Moment {
  std::optional<SnapshotId> snapshot = {};
  std::optional<Timestamp> time = {};

  bool is_past() const { return snapshot || time; }
  friend bool operator==(const Moment&, const Moment&) = default;
  template <class H>
  friend H AbslHashValue(H state, const Moment& moment) {
    const Timestamp wall = moment.time.value_or(Timestamp());
    return H::combine(std::move(state), moment.snapshot.value_or(SnapshotId()), wall.seconds,
                      wall.nanos);
  }
};

struct SnapshotInfo {
  SnapshotId id;
  std::string name;
  Timestamp time;
};

struct Attributes {
  NodeId node;
  std::optional<VersionId> version;  // A regular file's, once something was saved in it.
  uint32_t mode = 0;                 // Type and permissions, as in st_mode.
  uint32_t links = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint64_t device = 0;
  uint64_t size = 0;
  uint64_t allocated_bytes = 0;  // The size less its holes.
  Timestamp atime;
  Timestamp mtime;
  Timestamp ctime;
};

struct AttributeChanges {
  std::optional<uint32_t> permissions = {};
  std::optional<uint32_t> uid = {};
  std::optional<uint32_t> gid = {};
  std::optional<Timestamp> atime = {};
  std::optional<Timestamp> mtime = {};
  std::optional<Timestamp> ctime = {};  // Now, if absent.
};

struct NewNode {
  uint32_t mode = S_IFREG | 0666;
  uint32_t umask = 022;              // Not applied under a directory with a default ACL.
  std::optional<uint32_t> uid = {};  // The vault's user, if absent.
  std::optional<uint32_t> gid = {};
  uint64_t device = 0;
  std::string link_target = {};
};

// A name in a directory.
struct Location {
  NodeId directory;
  std::string name;

  friend auto operator<=>(const Location&, const Location&) = default;
};

struct DirectoryEntry {
  std::string name;
  // Sorts as the listing does, and resumes it after this entry even once the entry is gone.
  std::string position;
  Attributes attributes;
};

// A change to one directory entry. `node` may be shown under a conflict name, not `location.name`.
struct EntryChange {
  enum class Kind : uint8_t { kAdded, kRemoved, kContentChanged, kAttributesChanged };

  Kind kind = Kind::kAdded;
  Location location;
  NodeId node;
  bool is_directory = false;
};

// What some records changed, for whoever caches the tree.
struct TreeChanges {
  std::vector<NodeId> replaced_files = {};  // With new content.
  std::vector<Location> names = {};         // Each may now lead elsewhere.
  std::vector<NodeId> directories = {};     // With new entries or attributes.
  std::vector<NodeId> other_nodes = {};     // With new attributes.
  std::vector<EntryChange> entries = {};    // In the order applied.
};

// Long work calls this between its steps, with no lock held. A failure ends the work.
using ProgressSink = std::function<Status(uint64_t done, uint64_t total)>;
inline Status IgnoreProgress(uint64_t, uint64_t) { return Ok(); }

enum class RenameMode : uint8_t { kReplace, kNoReplace, kExchange };
enum class XattrMode : uint8_t { kSet, kCreate, kReplace };

}  // namespace cipherfs
