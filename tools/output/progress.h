#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

namespace cipherfs {

// A line on standard error that counts the work done, and is erased at its end. It shows
// only on a terminal, and only once the work has turned out to be long.
class Progress {
 public:
  // `stream` is the user's end of the transfer; if that is a terminal, the line would garble it.
  explicit Progress(int stream, uint64_t total_bytes = 0);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void Advance(uint64_t bytes) { Show(done_ + bytes, total_); }
  // For work whose size may change, or be unknown and 0. It counts bytes unless there is a `noun`.
  void Show(uint64_t done, uint64_t total, std::string_view noun = {});
  // Makes way for other output. The line comes back with a later Advance.
  void Erase() const;

 private:
  using Time = std::chrono::steady_clock::time_point;

  const bool enabled_;
  uint64_t total_;
  Time start_ = std::chrono::steady_clock::now();
  std::optional<Time> last_drawn_;
  uint64_t done_ = 0;
};

}  // namespace cipherfs
