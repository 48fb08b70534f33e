#include "tools/system/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>

#include "tools/system/interrupt.h"

namespace cipherfs {
namespace {

int Poll(int descriptor, int16_t events, int timeout_ms) {
  pollfd wanted{.fd = descriptor, .events = events};
  return RetryUnlessInterrupted([&] { return poll(&wanted, 1, timeout_ms); });
}

// Blocks even on a stream that the program at its other end made non-blocking.
template <class Call>
ssize_t Blocking(int descriptor, int16_t events, Call call) {
  while (true) {
    const ssize_t result = RetryUnlessInterrupted(call);
    if (result >= 0 || errno != EAGAIN || Poll(descriptor, events, -1) < 0) return result;
  }
}

Status Cannot(int error, std::string_view verb, std::string_view name) {
  return SystemError(error, "cannot " + std::string(verb) + " " + std::string(name));
}

}  // namespace

Descriptor::~Descriptor() {
  if (is_open()) close(number_);
}

StatusOr<Descriptor> Descriptor::Open(const std::string& path, int flags, mode_t mode) {
  const int result = RetryUnlessInterrupted(
      [&] { return open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode); });
  if (result < 0) return Cannot(errno, "open", path);
  return Descriptor(result);
}

StatusOr<Descriptor> Descriptor::Adopt(int result, std::string_view action) {
  if (result < 0) return SystemError(errno, action);
  return Descriptor(result);
}

StatusOr<Pipe> MakePipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError(errno, "cannot make a pipe");
  return Pipe{Descriptor(ends[0]), Descriptor(ends[1])};
}

StatusOr<size_t> ReadSome(int descriptor, MutableBytes out, std::string_view name) {
  const ssize_t count =
      Blocking(descriptor, POLLIN, [&] { return read(descriptor, out.data(), out.size()); });
  if (count < 0) return Cannot(errno, "read", name);
  return static_cast<size_t>(count);
}

Status ReadInPieces(int descriptor, std::string_view name,
                    absl::FunctionRef<Status(std::string_view)> consume) {
  std::array<char, 16 * kKiB> piece;
  while (true) {
    CFS_ASSIGN_OR_RETURN(const size_t count, ReadSome(descriptor, piece, name));
    if (count == 0) return Ok();
    CFS_RETURN_IF_ERROR(consume({piece.data(), count}));
  }
}

Status WriteAll(int descriptor, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t count = Blocking(descriptor, POLLOUT,
                                   [&] { return write(descriptor, bytes.data(), bytes.size()); });
    if (count < 0) return Cannot(errno, "write to", name);
    bytes.remove_prefix(count);
  }
  return Ok();
}

StatusOr<bool> WaitReadable(int descriptor, std::chrono::milliseconds timeout) {
  const int ready = Poll(descriptor, POLLIN, static_cast<int>(timeout.count()));
  if (ready < 0) return SystemError(errno, "cannot wait");
  return ready > 0;
}

Status WaitWritable(int descriptor) {
  return Poll(descriptor, POLLOUT, -1) < 0 ? SystemError(errno, "cannot wait") : Ok();
}

StatusOr<std::string> ReadToEnd(int descriptor, std::string_view name) {
  std::string text;
  CFS_RETURN_IF_ERROR(ReadInPieces(descriptor, name, [&](std::string_view piece) {
    text += piece;
    return Ok();
  }));
  return text;
}

StatusOr<std::string> ReadToEnd(const std::string& path) {
  CFS_ASSIGN_OR_RETURN(const Descriptor file, Descriptor::Open(path, O_RDONLY));
  return ReadToEnd(file.get(), path);
}

}  // namespace cipherfs
