#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "storage/base/mutex.h"
#include "storage/base/status.h"

namespace cipherfs {

class Engine;

// The heads that a listening device shows: its own, and the latest that its clients gave it, which
// they look for again. Thread-safe.
class ServedHeads {
 public:
  explicit ServedHeads(Engine& engine) : engine_(engine) {}

  // By key. First seals what this device has written.
  StatusOr<std::map<std::string, std::string>> Current() CFS_EXCLUDES(mutex_);
  std::optional<std::string> Find(std::string_view key) CFS_EXCLUDES(mutex_);

  void Put(const std::string& device, std::string_view key, std::string_view bytes)
      CFS_EXCLUDES(mutex_);
  void Remove(const std::string& device, std::string_view key) CFS_EXCLUDES(mutex_);

 private:
  struct Kept {
    std::string key;
    std::string bytes;
  };

  StatusOr<Kept> MakeOwn();

  Engine& engine_;
  Mutex mutex_;
  std::optional<std::pair<uint64_t, size_t>> own_is_of_ CFS_GUARDED_BY(mutex_);
  // By device, newest first. This one's are under the empty name.
  std::map<std::string, std::deque<Kept>> heads_ CFS_GUARDED_BY(mutex_);
};

}  // namespace cipherfs
