#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cipherfs {

// Decides when a request may run. Writes to a file run in the order sent, and nothing that changes
// a name, opens or syncs overtakes the closing of a written file, which the kernel does not wait
// for.
//
// Such a close can even be queued late. A write holds the file open until the end of the system
// call that answers it, and the program that this wakes may send its next request first. That
// request is put off until the kernel's queue has been found empty, or a marker has come through
// it.
//
// Requests are as the kernel sent them, and numbered as they come. Not thread-safe.
class RequestOrder {
 public:
  struct PutOff {
    uint64_t number = 0;
    std::string request;
    // The requests up to this one hold every close that it must follow. Absent while one may be
    // late.
    std::optional<uint64_t> follows = {};
  };

  // Returns the request's number, or nothing if it is put off.
  std::optional<uint64_t> Admit(std::string_view request);
  bool has_put_off() const { return !put_off_.empty(); }
  bool has_ready() const;
  // The oldest of those put off, if it may run now.
  std::optional<PutOff> TakeReady();
  // A write that is admitted must still wait while this holds.
  bool FollowsAWrite(uint64_t number) const;
  void NoteAnswerToWrite(uint64_t number);
  // Returns whether it was a write that a later one was waiting for.
  bool Finish(uint64_t number);

  uint64_t latest() const { return latest_; }
  bool IsClosing(uint64_t up_to) const { return IsRunning(Kind::kClose, up_to); }
  // While that is so, neither an empty queue nor a marker proves anything.
  bool is_answering_write() const { return IsRunning(Kind::kAnsweredWrite, latest_); }
  bool is_writing() const { return is_answering_write() || IsRunning(Kind::kWrite, latest_); }
  bool awaits_late_closes() const;
  // The queue has stayed busy for too long.
  bool needs_marker() const;
  std::vector<uint64_t> just_written() const {
    return {just_written_.begin(), just_written_.end()};
  }

  // Every close that the requests up to `number` overtook has been admitted.
  void NoteCaughtUp(uint64_t number);
  // The same for those to come, as the queue was found empty with no write under way.
  void ForgetWrites() { just_written_.clear(); }
  // Returns what to pass to HasMarkerCome.
  uint64_t NoteMarkerSent();
  bool HasMarkerCome(uint64_t marker) const { return markers_received_ >= marker; }

 private:
  enum class Kind : uint8_t { kOther, kWrite, kAnsweredWrite, kClose, kAfterCloses };
  struct Running {
    uint64_t number = 0;
    uint64_t inode = 0;
    Kind kind = Kind::kOther;
  };

  static Kind KindOf(std::string_view request);
  bool IsRunning(Kind kind, uint64_t up_to) const;

  uint64_t latest_ = 0;
  std::vector<Running> running_;  // Only writes and closes.
  std::deque<PutOff> put_off_;
  // The inodes of writes that were answered since the queue was last found empty, less those
  // closed.
  absl::flat_hash_set<uint64_t> just_written_;
  std::deque<uint64_t> markers_;  // For each on its way, the latest request when it was sent.
  uint64_t markers_received_ = 0;
};

}  // namespace cipherfs
