#include "fuse/request_loop.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <utility>

#include "fuse/raw_request.h"
#include "storage/base/thread.h"

namespace cipherfs {
namespace {

using SteadyClock = std::chrono::steady_clock;

// Each holds up to 1 MiB of a request and 1 MiB of a reply.
constexpr size_t kMaxThreads = 12;
// A program's next request usually comes within this, and waking a thread costs half as much.
constexpr std::chrono::microseconds kSpinTime{60};
// After a request this slow, a queue is worth another thread.
constexpr std::chrono::microseconds kSlowRequest{150};
constexpr std::chrono::milliseconds kWatchPeriod{1};
constexpr int kQuietPeriodsBeforeSleep = 20;

thread_local RequestLoop* current_loop = nullptr;
thread_local std::string_view current_request;
thread_local uint64_t current_number = 0;
thread_local bool is_watcher_thread = false;

// The kernel forgets inodes by itself, and df asks every mount.
bool IsUse(std::string_view request, pid_t internal_thread) {
  const fuse_in_header header = HeaderOf(request);
  const uint32_t opcode = header.opcode;
  if (internal_thread != 0 && std::cmp_equal(header.pid, internal_thread)) return false;
  // RELEASE names no thread, but only the internal thread's handles are 0.
  if (opcode == FUSE_RELEASE && ArgumentOf<fuse_release_in>(request).fh == 0) return false;
  return opcode != FUSE_STATFS && opcode != FUSE_NOTIFY_REPLY && opcode != FUSE_FORGET &&
         opcode != FUSE_BATCH_FORGET;
}

// The requests that the kernel's write-back of a file, or its closing, can depend on. None of them
// waits for another request but an earlier write.
bool MayRunOnWatcher(uint32_t opcode) {
  constexpr std::array<uint32_t, 9> kOpcodes = {FUSE_READ,    FUSE_WRITE,     FUSE_OPEN,
                                                FUSE_FLUSH,   FUSE_RELEASE,   FUSE_GETATTR,
                                                FUSE_SETATTR, FUSE_INTERRUPT, FUSE_NOTIFY_REPLY};
  return std::ranges::contains(kOpcodes, opcode);
}

bool HasSeveralProcessors() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 && CPU_COUNT(&allowed) > 1;
}

}  // namespace

RequestLoop::RequestLoop(fuse_session* session, IdleWork& idle_work)
    : session_(session),
      idle_work_(idle_work),
      stop_event_(eventfd(0, EFD_CLOEXEC)),
      deferred_event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      may_spin_(HasSeveralProcessors()) {
  const int device = fuse_session_fd(session);
  fcntl(device, F_SETFL, fcntl(device, F_GETFL) | O_NONBLOCK);
}

Status RequestLoop::Start() {
  const MutexLock lock(mutex_);
  Status status = AddThread(&RequestLoop::Watch);
  if (status.ok()) status = AddThread(&RequestLoop::Work);
  if (!status.ok()) StopLocked();
  return status;
}

Status RequestLoop::AddThread(void (RequestLoop::*run)()) {
  CFS_ASSIGN_OR_RETURN(std::jthread thread, StartThread([this, run] { (this->*run)(); }));
  threads_.push_back(std::move(thread));
  return Ok();
}

RequestLoop::~RequestLoop() {
  Stop();
  Wait();
  close(stop_event_);
  close(deferred_event_);
}

std::string_view RequestLoop::CurrentRequest() { return current_request; }

bool RequestLoop::IsStopping() {
  if (current_loop == nullptr) return false;
  const MutexLock lock(current_loop->mutex_);
  return current_loop->stopping_;
}

void RequestLoop::AwaitOtherRequests(absl::FunctionRef<void()> wait) {
  RequestLoop* const loop = current_loop;
  if (loop != nullptr) {
    const MutexLock lock(loop->mutex_);
    ++loop->awaiting_others_;
    if (!loop->has_receiver_) loop->WakeReceiver();
  }
  wait();
  if (loop != nullptr) {
    const MutexLock lock(loop->mutex_);
    --loop->awaiting_others_;
  }
}

void RequestLoop::NoteAnswerToWrite() {
  RequestLoop& loop = *current_loop;
  const MutexLock lock(loop.mutex_);
  loop.order_.NoteAnswerToWrite(current_number);
}

void RequestLoop::AwaitCloses(const std::vector<uint64_t>& open) {
  const MutexLock lock(mutex_);
  while (order_.is_answering_write()) finished_.Wait(mutex_);
  if (SendMarker(open)) {
    for (const uint64_t marker = order_.NoteMarkerSent();
         !order_.HasMarkerCome(marker) && !stopping_;)
      finished_.Wait(mutex_);
  }
  for (const uint64_t latest = order_.latest(); order_.IsClosing(latest);) finished_.Wait(mutex_);
}

void RequestLoop::SetInternalThread(pid_t thread_id) {
  const MutexLock lock(mutex_);
  internal_thread_ = thread_id;
}

RequestLoop::Instant RequestLoop::last_activity() const {
  const MutexLock lock(mutex_);
  return last_activity_;
}

void RequestLoop::Stop() {
  const MutexLock lock(mutex_);
  StopLocked();
}

void RequestLoop::StopLocked() {
  stopping_ = true;
  eventfd_write(stop_event_, 1);
  receiver_needed_.NotifyAll();
  finished_.NotifyAll();
  watch_.NotifyAll();
  stopped_.NotifyAll();
}

void RequestLoop::Wait() {
  std::vector<std::jthread> threads;
  {
    const MutexLock lock(mutex_);
    while (!stopping_) stopped_.Wait(mutex_);
    threads = std::move(threads_);
  }
  for (std::jthread& thread : threads) thread.join();
}

bool RequestLoop::WakeReceiver() {
  // Requests that are held back behind a long wait would otherwise use up the threads.
  const size_t uncounted = awaiting_others_ > 0 ? awaiting_others_ + held_back_ : 0;
  if (parked_ > 0) {
    receiver_needed_.NotifyOne();
  } else if (!stopping_ && threads_.size() <= kMaxThreads + uncounted) {
    return AddThread(&RequestLoop::Work).ok();
  }
  return true;
}

void RequestLoop::RunRequestOnWatcher(fuse_buf& buffer) {
  if (const std::optional<RequestOrder::PutOff> ready = order_.TakeReady()) {
    Run(ready->number, ready->request);
  } else if (TakeRequest(buffer, Turn::kQuick) == Turn::kLast) {
    StopLocked();
  }
}

void RequestLoop::Watch() {
  current_loop = this;
  is_watcher_thread = true;
  fuse_buf buffer{};
  const MutexLock lock(mutex_);
  for (int quiet_periods = 0; !stopping_;) {
    const uint64_t steps = steps_;
    if (quiet_periods >= kQuietPeriodsBeforeSleep) {
      watcher_sleeps_ = true;
      watch_.Wait(mutex_);
      quiet_periods = 0;
      continue;
    }
    watch_.WaitUntil(mutex_, SteadyClock::now() + kWatchPeriod);
    const bool is_stalled = steps_ == steps;
    while (is_stalled && (!has_receiver_ || order_.has_ready()) && !WakeReceiver())
      RunRequestOnWatcher(buffer);
    quiet_periods = is_stalled && has_receiver_ && !order_.has_put_off() ? quiet_periods + 1 : 0;
  }
  std::free(buffer.mem);
}

RequestLoop::Received RequestLoop::Receive(fuse_buf& buffer, bool may_wait) const {
  Instant spin_end;
  for (bool is_first_try = true;; is_first_try = false) {
    const int size = fuse_session_receive_buf(session_, &buffer);
    if (size > 0)
      return {{static_cast<const char*>(buffer.mem), static_cast<size_t>(size)}, is_first_try};
    if (size != -EAGAIN && size != -EINTR) return {.ends_loop = true};
    if (!may_wait) return {};
    const Instant now = SteadyClock::now();
    if (is_first_try) spin_end = now + kSpinTime;
    if (may_spin_ && now < spin_end) {
      sched_yield();
      continue;
    }
    std::array<pollfd, 3> events = {pollfd{.fd = fuse_session_fd(session_), .events = POLLIN},
                                    pollfd{.fd = stop_event_, .events = POLLIN},
                                    pollfd{.fd = deferred_event_, .events = POLLIN}};
    poll(events.data(), events.size(), -1);
    if (events[1].revents != 0) return {.ends_loop = true};
    if (eventfd_t count = 0; events[2].revents != 0 && eventfd_read(deferred_event_, &count) == 0)
      return {};
  }
}

bool RequestLoop::SendMarker(const std::vector<uint64_t>& files) {
  // Asking for none of a regular file's pages puts a marker at the end of the kernel's queue.
  return !stopping_ && std::ranges::any_of(files, [&](uint64_t file) {
    return fuse_lowlevel_notify_retrieve(session_, file, 0, 0, nullptr) == 0;
  });
}

void RequestLoop::Work() {
  current_loop = this;
  fuse_buf buffer{};
  const MutexLock lock(mutex_);
  for (Turn turn = Turn::kQuick; turn != Turn::kLast && !stopping_;) {
    if (!deferred_.empty()) {
      const RequestOrder::PutOff deferred = std::move(deferred_.front());
      deferred_.pop_front();
      turn = Run(deferred.number, deferred.request);
    } else if (const std::optional<RequestOrder::PutOff> ready = order_.TakeReady()) {
      turn = Run(ready->number, ready->request);
    } else if (has_receiver_ || turn == Turn::kRelieved) {
      ++parked_;
      receiver_needed_.Wait(mutex_);
      --parked_;
      turn = Turn::kQuick;
    } else {
      turn = TakeRequest(buffer, turn);
    }
  }
  StopLocked();
  std::free(buffer.mem);
}

RequestLoop::Turn RequestLoop::TakeRequest(fuse_buf& buffer, Turn previous) {
  if (order_.needs_marker()) {
    if (!SendMarker(order_.just_written())) {
      order_.NoteCaughtUp(order_.latest());
      return previous;
    }
    order_.NoteMarkerSent();
  }
  const bool was_answering = order_.is_answering_write();
  const bool was_writing = order_.is_writing();
  const bool looks_ahead = order_.awaits_late_closes();
  const bool has_idle_work = may_spin_ && !takes_idle_step_ && idle_work_.is_due();
  has_receiver_ = true;
  mutex_.Unlock();
  const Received received = Receive(buffer, !looks_ahead && !has_idle_work);
  mutex_.Lock();
  has_receiver_ = false;
  if (received.ends_loop) return Turn::kLast;

  ++steps_;
  if (std::exchange(watcher_sleeps_, false)) watch_.NotifyOne();
  if (!received.was_waiting && !was_answering) order_.NoteCaughtUp(order_.latest());
  if (!received.was_waiting && !was_writing) order_.ForgetWrites();
  if (received.request.empty()) {
    if (!looks_ahead) TakeIdleStep();
    if (looks_ahead && order_.is_answering_write()) finished_.Wait(mutex_);
    return Turn::kQuick;
  }

  const uint32_t opcode = HeaderOf(received.request).opcode;
  if (IsUse(received.request, internal_thread_)) last_activity_ = SteadyClock::now();
  const std::optional<uint64_t> number = order_.Admit(received.request);
  if (!number) return Turn::kQuick;
  if (received.was_waiting && previous == Turn::kSlow && opcode != FUSE_WRITE) WakeReceiver();
  return Run(*number, received.request);
}

RequestLoop::Turn RequestLoop::Run(uint64_t number, std::string_view request) {
  if (is_watcher_thread && !MayRunOnWatcher(HeaderOf(request).opcode)) {
    deferred_.push_back({number, std::string(request)});
    receiver_needed_.NotifyOne();
    eventfd_write(deferred_event_, 1);
    return Turn::kQuick;
  }
  current_number = number;
  current_request = request;
  // Several programs' syncs can share one flush, if they wait for it together.
  const fuse_in_header header = HeaderOf(request);
  if (header.opcode == FUSE_FSYNC && std::exchange(last_syncer_, header.pid) != header.pid &&
      (!has_receiver_ || order_.has_ready()))
    WakeReceiver();
  ++held_back_;
  while (order_.FollowsAWrite(number)) finished_.Wait(mutex_);
  --held_back_;

  mutex_.Unlock();
  const Instant start = SteadyClock::now();
  const fuse_buf buffer{.size = request.size(), .mem = const_cast<char*>(request.data())};
  fuse_session_process_buf(session_, &buffer);
  const bool was_slow = SteadyClock::now() - start > kSlowRequest;
  mutex_.Lock();

  ++steps_;
  const bool was_awaited = order_.Finish(number);
  finished_.NotifyAll();
  // Or this thread would queue up again behind the later writes, and they would never get fewer.
  if (was_awaited) return Turn::kRelieved;
  return was_slow ? Turn::kSlow : Turn::kQuick;
}

void RequestLoop::TakeIdleStep() {
  takes_idle_step_ = true;
  mutex_.Unlock();
  idle_work_.Step();
  mutex_.Lock();
  takes_idle_step_ = false;
}

}  // namespace cipherfs
