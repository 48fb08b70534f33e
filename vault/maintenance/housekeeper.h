#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <cstdint>
#include <optional>

#include "storage/base/status.h"
#include "storage/base/ticker.h"

namespace cipherfs {

class Engine;

// Applies the standing retention policy, and collects, when the vault is opened and after it has
// changed. It rests a hundred times as long as it works, and for good while nothing changes.
class Housekeeper {
 public:
  explicit Housekeeper(Engine& engine) : engine_(engine) {}

  // Without a thread of its own, it works inside NoteActivity.
  Status Start(bool in_background);
  void NoteActivity();
  // Cuts short the work under way.
  void Stop();

 private:
  struct Chore {
    int64_t min_rest_nanos = 0;
    std::optional<int64_t> rests_until = {};
    std::optional<uint64_t> last_record_count = {};  // At the start of the last run.
  };

  // Both return whether work is waiting for its time.
  bool Work();
  bool DoIfDue(Chore& chore, absl::FunctionRef<Status()> work);

  Engine& engine_;
  bool works_inline_ = false;
  std::atomic<bool> stopping_ = false;
  Chore retiring_{.min_rest_nanos = 5'000'000'000};
  Chore collecting_{.min_rest_nanos = 600'000'000'000};
  Ticker ticker_;
};

}  // namespace cipherfs
