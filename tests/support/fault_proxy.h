#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <limits>
#include <list>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "storage/base/mutex.h"
#include "storage/stores/bandwidth_limiter.h"
#include "tests/support/http_message.h"
#include "tests/support/loopback.h"

namespace cipherfs {

// An HTTP proxy on loopback that stands before an S3 server, counts, and misbehaves on demand. It
// holds each request and response whole. Thread-safe.
class FaultProxy {
 public:
  enum class Fault : uint8_t {
    kSlowDown,     // Answers 503 itself.
    kReset,        // Resets the connection instead of passing the request on.
    kLostAnswer,   // Passes the request on, then resets the connection.
    kStall,        // Says nothing until the client hangs up.
    kStallInBody,  // The same, after half of the body.
    kShortBody,    // Hangs up after half of the body.
  };
  static constexpr int kAlways = std::numeric_limits<int>::max();

  struct Traffic {
    // Those whose start line, such as "GET /bucket/packs/ab/... HTTP/1.1", matches the regex.
    int Count(const std::string& pattern = "") const;

    std::vector<std::string> requests;
    int connections = 0;
    uint64_t uploaded_bytes = 0;    // Of bodies.
    uint64_t downloaded_bytes = 0;  // Of bodies, as far as they were handed to the kernel.
  };

  explicit FaultProxy(uint16_t server_port);
  FaultProxy(const FaultProxy&) = delete;
  FaultProxy& operator=(const FaultProxy&) = delete;
  ~FaultProxy();

  std::string endpoint() const { return LoopbackEndpoint(listener_.port()); }

  // These apply to the next `times` requests whose start line matches the regex. A request takes
  // the oldest rule that matches it.
  void Inject(Fault fault, int times = 1, const std::string& pattern = "");
  void Answer(HttpMessage response, int times = 1, const std::string& pattern = "");
  void EditAnswer(std::function<void(HttpMessage&)> edit, int times = 1,
                  const std::string& pattern = "");

  // Answers ranged reads with 200 and the whole object.
  void IgnoreRanges();
  // Cuts listings into pages of at most `keys`, which is at least 1.
  void ShortenPages(size_t keys);
  void AddLatency(std::chrono::milliseconds each_request);
  // Of all the answers' bodies together.
  void LimitRate(uint64_t bytes_per_second) { link_.SetRate(bytes_per_second); }
  // Ends all of the above, for new requests.
  void Heal();
  // Hangs up on every client, stalled or idle.
  void DropConnections();

  Traffic traffic() const;
  void ResetTraffic();

 private:
  struct Rule {
    std::string pattern;
    int times = 0;
    std::optional<Fault> fault;
    std::optional<HttpMessage> answer;
    std::function<void(HttpMessage&)> edit;
  };
  struct Habits {
    bool ignores_ranges = false;
    std::optional<size_t> page_keys;
    std::chrono::milliseconds latency{0};
  };
  struct Client {
    LoopbackSocket socket;
    std::jthread thread;
    bool done = false;
  };

  void AcceptClients();
  void Serve(Client& client);
  // False when the connection is to end.
  bool ServeRequest(const LoopbackSocket& socket);
  Rule Admit(const HttpMessage& request);
  HttpMessage Forward(HttpMessage request) const;
  bool SendBody(const LoopbackSocket& socket, std::string_view body);
  void Add(Rule rule);

  const uint16_t server_port_;
  const LoopbackSocket listener_;

  BandwidthLimiter link_;

  mutable Mutex mutex_;
  std::list<Rule> rules_ CFS_GUARDED_BY(mutex_);
  Habits habits_ CFS_GUARDED_BY(mutex_);
  Traffic traffic_ CFS_GUARDED_BY(mutex_);
  std::list<Client> clients_ CFS_GUARDED_BY(mutex_);
  std::jthread acceptor_;
};

}  // namespace cipherfs
