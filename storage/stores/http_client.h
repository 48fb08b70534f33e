#pragma once

#include <memory>
#include <vector>

#include "storage/base/mutex.h"
#include "storage/base/status.h"
#include "storage/stores/http.h"
#include "storage/stores/store.h"
#include "storage/stores/store_options.h"

namespace cipherfs {

// Makes requests through libcurl on the caller's thread, and keeps connections for reuse. Follows
// no redirects. Thread-safe.
class HttpClient {
 public:
  explicit HttpClient(HttpOptions options);

  // Any complete response is a success here. A failure is Transient if it may pass by itself.
  // `receiver` may be null.
  StatusOr<HttpResponse> Send(const HttpRequest& request, HttpReceiver* receiver,
                              const StoreCall& call);

 private:
  struct CloseSession {
    void operator()(void* multi) const;
  };
  // A multi handle, which owns a connection. Unlike an easy handle's, its waits can be woken.
  using Session = std::unique_ptr<void, CloseSession>;

  Session TakeSession();
  void Keep(Session session);

  const HttpOptions options_;

  Mutex mutex_;
  std::vector<Session> idle_sessions_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
