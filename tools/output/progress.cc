#include "tools/output/progress.h"

#include <unistd.h>

#include <algorithm>
#include <string>

#include "tools/output/text.h"
#include "tools/system/descriptor.h"

namespace cipherfs {
namespace {

constexpr std::chrono::milliseconds kRedrawInterval{250};

void Draw(const std::string& line) {
  WriteAll(STDERR_FILENO, "\r" + line + "\x1b[K", "standard error").IgnoreError();
}

}  // namespace

Progress::Progress(int stream, uint64_t total_bytes)
    : enabled_(isatty(STDERR_FILENO) != 0 && isatty(stream) == 0), total_(total_bytes) {}

Progress::~Progress() { Erase(); }

void Progress::Erase() const {
  if (last_drawn_) Draw("");
}

void Progress::Show(uint64_t done, uint64_t total, std::string_view noun) {
  if (!enabled_) return;
  const Time now = std::chrono::steady_clock::now();
  if (done < done_) start_ = now;  // The next stage has begun.
  done_ = done;
  total_ = total;
  if (now - std::max(last_drawn_.value_or(start_), start_) < kRedrawInterval) return;
  last_drawn_ = now;

  const double rate =
      static_cast<double>(done) / std::chrono::duration<double>(now - start_).count();
  const auto amount = [&](uint64_t count) {
    return noun.empty() ? FormatSize(count) : std::to_string(count);
  };
  std::string line = amount(done) + (total > 0 ? " of " + amount(total) : "");
  line += noun.empty() ? ", " + FormatSize(static_cast<uint64_t>(rate)) + "/s"
                       : " " + std::string(noun);
  if (total > done && done > 0) {
    line += ", " + FormatDuration(static_cast<uint64_t>(static_cast<double>(total - done) / rate)) +
            " left";
  }
  Draw(line);
}

}  // namespace cipherfs
