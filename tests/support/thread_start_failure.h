#pragma once

#include <pthread.h>

#include <cstddef>
#include <stdexcept>

namespace cipherfs {

// While it exists, no thread with default attributes can start, in this code or in a library: the
// default stack is made larger than the address space.
class ThreadStartFailure {
 public:
  ThreadStartFailure() {
    pthread_attr_t oversized;
    if (pthread_getattr_default_np(&saved_) != 0 || pthread_attr_init(&oversized) != 0 ||
        pthread_attr_setstacksize(&oversized, size_t{1} << 60U) != 0 ||
        pthread_setattr_default_np(&oversized) != 0) {
      throw std::runtime_error("cannot change the default stack size");
    }
    pthread_attr_destroy(&oversized);
  }
  ThreadStartFailure(const ThreadStartFailure&) = delete;
  ThreadStartFailure& operator=(const ThreadStartFailure&) = delete;
  ~ThreadStartFailure() {
    pthread_setattr_default_np(&saved_);
    pthread_attr_destroy(&saved_);
  }

 private:
  pthread_attr_t saved_{};
};

}  // namespace cipherfs
