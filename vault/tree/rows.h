#pragma once

#include <string>
#include <string_view>

#include "storage/base/bytes.h"
#include "vault/types.h"

// The keys of the index. 'S' belongs to the segment log and 'J' to the ledger.

namespace cipherfs::rows {

inline constexpr size_t kIdBytes = 16;
inline constexpr size_t kUnitLocationBytes = 36;              // pack | offset
inline constexpr size_t kRetiredVersionBytes = 2 * kIdBytes;  // node | version, in a Retire

inline void AppendPart(std::string_view part, std::string& key) { key.append(part); }
template <class Tag>
void AppendPart(BasicId<Tag> part, std::string& key) {
  part.AppendTo(key);
}

template <class... Parts>
std::string Key(char table, const Parts&... parts) {
  std::string key(1, table);
  (AppendPart(parts, key), ...);
  return key;
}

template <class Tag>
std::string Encoded(BasicId<Tag> id) {
  std::string bytes;
  id.AppendTo(bytes);
  return bytes;
}

template <class Id>
Id LoadId(std::string_view bytes) {
  return {LoadBigEndian<uint64_t>(bytes.data()), LoadBigEndian<uint64_t>(bytes.data() + 8)};
}

// Turns the order of ids around, so that a scan meets the newest first. Its own inverse.
template <class Tag>
constexpr BasicId<Tag> Reversed(BasicId<Tag> id) {
  return {~id.time, ~id.log};
}

// The id at the end of a key that holds it reversed.
template <class Id>
Id LastReversedId(std::string_view key) {
  return Reversed(LoadId<Id>(key.substr(key.size() - kIdBytes)));
}

// Rises when rows change their meaning. An index of another layout is built anew.
inline constexpr uint32_t kLayout = 2;

// Whole records, in every layout.
inline constexpr char kRecord = 'R';       // node | record id -> Record
inline constexpr char kLog = 'G';          // log -> Record with a LogStart
inline constexpr char kPack = 'P';         // pack -> Record with its latest Locator, unless dropped
inline constexpr char kVaultRecord = 'A';  // record id -> Record of any other kind
inline constexpr char kBlocks = 'Y';       // pack -> Record with its earliest Blocks

// Derived from the records. A tilde marks a reversed id.
inline constexpr char kNode = 'F';       // node -> Node
inline constexpr char kName = 'D';       // directory, moved | name -> (id | is a directory) of each
inline constexpr char kContested = 'B';  // directory | name -> nothing, while it has several
inline constexpr char kTenancy = 'H';    // directory | name | NUL | ~Place -> see Tenancy
inline constexpr char kChange = 'C';     // directory | ~Place or Unlink -> Time
inline constexpr char kVersion = 'V';    // node | ~version -> VersionSummary
inline constexpr char kMove = 'M';       // record id -> node | target directory | is dropped
inline constexpr char kLoser = 'K';      // head -> the file in which it lost a conflict
inline constexpr char kSurvivor = 'W';   // directory -> nothing, while it shows though removed
inline constexpr char kLogSpan = 'N';    // log -> the times of its first and last record
inline constexpr char kUnit = 'L';       // unit -> (pack | offset) of each copy; the first is read
inline constexpr char kDropped = 'Z';    // pack -> the id of its latest Drop
inline constexpr char kFormerPack = 'U';    // pack -> Record with its Locator when it was dropped
inline constexpr char kCondemnation = 'E';  // condemnation -> Record, until it ends
// condemnation | answer -> Record; and condemnation -> nothing, once it has ended
inline constexpr char kAnswer = 'I';
inline constexpr char kCondemned = 'c';  // pack -> nothing, if it has ever been condemned
inline constexpr char kSnapshot = 'Q';   // snapshot -> Record with only a name; nothing once ended
inline constexpr char kSetting = 'O';    // name -> Record with the latest Setting
inline constexpr char kDateRun = 'd';    // id hour | log | wall hour | skew sign -> DateRun
inline constexpr char kTotals = 'T';     // -> Totals

// Hints of this device's, which a rebuild forgets.
inline constexpr char kMergeTask = 'm';    // kind | node | name -> see MergeQueue
inline constexpr char kClockState = 'k';   // -> ClockState
inline constexpr char kFingerprint = 'X';  // fingerprint -> unit id | key | size | frame shift

inline constexpr std::string_view kNul{"\0", 1};

}  // namespace cipherfs::rows
