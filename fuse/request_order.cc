#include "fuse/request_order.h"

#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "fuse/raw_request.h"

namespace cipherfs {
namespace {

constexpr uint64_t kMaxOvertakers = 32;

}  // namespace

RequestOrder::Kind RequestOrder::KindOf(std::string_view request) {
  switch (HeaderOf(request).opcode) {
    case FUSE_WRITE:
      return Kind::kWrite;
    case FUSE_RELEASE:
      return (ArgumentOf<fuse_release_in>(request).flags & O_ACCMODE) == O_RDONLY ? Kind::kOther
                                                                                  : Kind::kClose;
    case FUSE_CREATE:
    case FUSE_MKNOD:
    case FUSE_MKDIR:
    case FUSE_SYMLINK:
    case FUSE_LINK:
    case FUSE_UNLINK:
    case FUSE_RMDIR:
    case FUSE_RENAME:
    case FUSE_RENAME2:
    case FUSE_OPEN:
    case FUSE_FSYNC:
    case FUSE_FSYNCDIR:
      return Kind::kAfterCloses;
    default:
      return Kind::kOther;
  }
}

bool RequestOrder::IsRunning(Kind kind, uint64_t up_to) const {
  return std::ranges::any_of(
      running_, [&](const Running& other) { return other.kind == kind && other.number <= up_to; });
}

std::optional<uint64_t> RequestOrder::Admit(std::string_view request) {
  const fuse_in_header header = HeaderOf(request);
  const Kind kind = KindOf(request);
  const uint64_t number = ++latest_;
  if (header.opcode == FUSE_NOTIFY_REPLY && !markers_.empty()) {
    NoteCaughtUp(markers_.front());
    markers_.pop_front();
    ++markers_received_;
  }
  if (kind == Kind::kClose) just_written_.erase(header.nodeid);
  if (kind == Kind::kClose || kind == Kind::kWrite)
    running_.push_back({number, header.nodeid, kind});
  if (kind != Kind::kAfterCloses) return number;

  // An fsync saves its own file anyway.
  const bool may_have_overtaken =
      just_written_.size() > (header.opcode == FUSE_FSYNC ? just_written_.count(header.nodeid) : 0);
  if (!may_have_overtaken && !IsClosing(number)) return number;
  put_off_.push_back(
      {number, std::string(request), may_have_overtaken ? std::nullopt : std::optional(number)});
  return std::nullopt;
}

bool RequestOrder::has_ready() const {
  return has_put_off() && put_off_.front().follows && !IsClosing(*put_off_.front().follows);
}

std::optional<RequestOrder::PutOff> RequestOrder::TakeReady() {
  if (!has_ready()) return std::nullopt;
  PutOff ready = std::move(put_off_.front());
  put_off_.pop_front();
  return ready;
}

bool RequestOrder::FollowsAWrite(uint64_t number) const {
  const auto own = std::ranges::find(running_, number, &Running::number);
  return own != running_.end() && own->kind == Kind::kWrite &&
         std::any_of(running_.begin(), own, [&](const Running& earlier) {
           return earlier.kind == Kind::kWrite && earlier.inode == own->inode;
         });
}

void RequestOrder::NoteAnswerToWrite(uint64_t number) {
  Running& write = *std::ranges::find(running_, number, &Running::number);
  write.kind = Kind::kAnsweredWrite;
  just_written_.insert(write.inode);
}

bool RequestOrder::Finish(uint64_t number) {
  const auto own = std::ranges::find(running_, number, &Running::number);
  if (own == running_.end()) return false;
  const Running finished = *own;
  running_.erase(own);
  return finished.kind != Kind::kClose && std::ranges::any_of(running_, [&](const Running& other) {
           return other.kind == Kind::kWrite && other.inode == finished.inode;
         });
}

bool RequestOrder::awaits_late_closes() const {
  return std::ranges::any_of(put_off_, [](const PutOff& one) { return !one.follows; });
}

bool RequestOrder::needs_marker() const {
  return markers_.empty() && !is_answering_write() &&
         std::ranges::any_of(put_off_, [&](const PutOff& one) {
           return !one.follows && latest_ - one.number > kMaxOvertakers;
         });
}

void RequestOrder::NoteCaughtUp(uint64_t number) {
  for (PutOff& one : put_off_) {
    if (!one.follows && one.number <= number) one.follows = latest_;
  }
}

uint64_t RequestOrder::NoteMarkerSent() {
  markers_.push_back(latest_);
  return markers_received_ + markers_.size();
}

}  // namespace cipherfs
