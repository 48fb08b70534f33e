#include "storage/base/background_thread.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace cipherfs {
namespace {

// The kernel's sched_attr, whose own header cannot be included beside <sched.h>.
struct SchedulingAttributes {
  uint32_t size;
  uint32_t policy;
  uint64_t flags;
  int32_t nice;
  uint32_t priority;
  uint64_t runtime;
  uint64_t deadline;
  uint64_t period;
};

}  // namespace

void MarkThreadAsBackground() {
  // From Linux 6.12 on, a thread with a shorter slice may preempt this one. Older kernels ignore
  // it.
  constexpr uint64_t kSliceNanos = 10'000'000;
  SchedulingAttributes attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) != 0 ||
      attributes.policy != SCHED_OTHER)
    return;
  attributes.policy = SCHED_BATCH;
  attributes.runtime = kSliceNanos;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace cipherfs
