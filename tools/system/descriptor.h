#pragma once

#include <absl/functional/function_ref.h>
#include <sys/types.h>

#include <chrono>
#include <string>
#include <string_view>
#include <utility>

#include "storage/base/bytes.h"
#include "storage/base/status.h"

// Streams outside the vault: the user's files, pipes, terminals and sockets. A stop signal ends any
// wait here. `name` is what an error calls the stream.

namespace cipherfs {

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.Release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  static StatusOr<Descriptor> Open(const std::string& path, int flags, mode_t mode = 0);
  // Takes the result of a call that makes a descriptor or sets errno.
  static StatusOr<Descriptor> Adopt(int result, std::string_view action);

  int get() const { return number_; }
  bool is_open() const { return number_ >= 0; }
  int Release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

struct Pipe {
  Descriptor reader;
  Descriptor writer;
};
StatusOr<Pipe> MakePipe();

// Returns 0 only at the end.
StatusOr<size_t> ReadSome(int descriptor, MutableBytes out, std::string_view name);
// Hands `consume` each piece as it comes, until the end or a failure.
Status ReadInPieces(int descriptor, std::string_view name,
                    absl::FunctionRef<Status(std::string_view)> consume);
Status WriteAll(int descriptor, std::string_view bytes, std::string_view name);
// False if the time ran out first.
StatusOr<bool> WaitReadable(int descriptor, std::chrono::milliseconds timeout);
// Returns once a write of one byte would not block.
Status WaitWritable(int descriptor);

// All of a file that does not know its size, as those in /proc do not.
StatusOr<std::string> ReadToEnd(int descriptor, std::string_view name);
StatusOr<std::string> ReadToEnd(const std::string& path);

}  // namespace cipherfs
