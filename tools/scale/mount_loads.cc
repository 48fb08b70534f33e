#include "tools/scale/mount_loads.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <future>
#include <random>
#include <vector>

#include "tools/system/child_process.h"
#include "tools/system/descriptor.h"

namespace cipherfs::scale {
namespace {

constexpr size_t kLoadFileBytes = 800;

// No word repeats, so nothing is stored as a copy. It is far quicker than the mount.
std::string_view Pattern(uint64_t file, uint64_t offset, size_t size) {
  thread_local std::vector<uint64_t> words;
  words.resize(size / sizeof(uint64_t));
  uint64_t index = (file << 40U) + (offset / sizeof(uint64_t));
  for (uint64_t& word : words) word = ++index * 0x9E3779B97F4A7C15;
  return {reinterpret_cast<const char*>(words.data()), size};
}

Status WritePattern(const Path& path, uint64_t file, uint64_t bytes) {
  CFS_ASSIGN_OR_RETURN(Descriptor opened,
                       Descriptor::Open(path, O_WRONLY | O_CREAT | O_EXCL, 0644));
  for (uint64_t offset = 0; offset < bytes; offset += 128 * kKiB) {
    CFS_RETURN_IF_ERROR(WriteAll(
        opened.get(), Pattern(file, offset, std::min(128 * kKiB, bytes - offset)), path.native()));
  }
  return close(opened.Release()) == 0 ? Ok() : SystemError(errno, "cannot close " + path.native());
}

Status CheckPattern(const Descriptor& opened, uint64_t file, uint64_t offset, size_t size) {
  thread_local std::string bytes;
  bytes.resize(size);
  if (pread(opened.get(), bytes.data(), size, static_cast<off_t>(offset)) == std::ssize(bytes) &&
      bytes == Pattern(file, offset, size))
    return Ok();
  return Wrong(absl::StrCat("wrong bytes at ", offset, " of file ", file));
}

Status AtOnce(uint64_t threads, const std::function<Status(uint64_t)>& work) {
  std::vector<std::future<Status>> running;
  running.reserve(threads);
  for (uint64_t i = 0; i < threads; ++i) running.push_back(std::async(std::launch::async, work, i));
  Status status;
  for (auto& one : running) status.Update(one.get());
  return status;
}

Path DeepDirectory(Path top, uint64_t depth) {
  for (uint64_t i = 0; i < depth; ++i) top /= "d";
  return top;
}

StatusOr<uint64_t> CountLinesOf(const std::vector<std::string>& command) {
  uint64_t lines = 0;
  const auto count_lines = [&](int pipe) {
    return ReadInPieces(pipe, command[0], [&](std::string_view piece) {
      lines += std::ranges::count(piece, '\n');
      return Ok();
    });
  };
  CFS_ASSIGN_OR_RETURN(const int code, RunProgram(command, STDOUT_FILENO, count_lines));
  CFS_RETURN_IF_ERROR(ExpectEqual("exit code of " + command[0], code, 0));
  return lines;
}

}  // namespace

Status CreateFiles(const Path& top, uint64_t files, uint64_t per_directory) {
  std::filesystem::create_directory(top);
  for (uint64_t file = 0; file < files; ++file) {
    const Path directory = top / std::to_string(file / per_directory);
    if (file % per_directory == 0) std::filesystem::create_directory(directory);
    CFS_RETURN_IF_ERROR(
        WritePattern(directory / absl::StrCat("f", file, ".bin"), file, kLoadFileBytes));
  }
  return Ok();
}

Status FindFiles(const Path& top, uint64_t files) {
  CFS_ASSIGN_OR_RETURN(const uint64_t found, CountLinesOf({"find", top, "-type", "f", "-size",
                                                           absl::StrCat(kLoadFileBytes, "c")}));
  return ExpectEqual("count of files", found, files);
}

Status RemoveTree(const Path& top) {
  CFS_RETURN_IF_ERROR(CountLinesOf({"rm", "-rf", top}).status());
  return std::filesystem::exists(top) ? Wrong(top.native() + " is still there") : Ok();
}

Status CreateDeepFile(const Path& top, uint64_t depth) {
  for (uint64_t level = 0; level <= depth; ++level)
    std::filesystem::create_directory(DeepDirectory(top, level));
  return WritePattern(DeepDirectory(top, depth) / "f", 0, kLoadFileBytes);
}

Status ReadDeepFile(const Path& top, uint64_t depth) {
  CFS_ASSIGN_OR_RETURN(const Descriptor file,
                       Descriptor::Open(DeepDirectory(top, depth) / "f", O_RDONLY));
  return CheckPattern(file, 0, 0, kLoadFileBytes);
}

Status WriteAtOnce(const Path& top, uint64_t files, uint64_t bytes_each) {
  std::filesystem::create_directory(top);
  return AtOnce(files, [&](uint64_t file) {
    return WritePattern(top / std::to_string(file), file, bytes_each);
  });
}

Status ReadRandomlyAtOnce(const Path& top, uint64_t files, uint64_t bytes_each) {
  constexpr uint64_t kStep = 4 * kKiB;
  return AtOnce(files, [&](uint64_t file) -> Status {
    CFS_ASSIGN_OR_RETURN(const Descriptor opened,
                         Descriptor::Open(top / std::to_string(file), O_RDONLY));
    std::mt19937_64 random(file);
    for (uint64_t read = 0; read < bytes_each;) {
      const uint64_t offset = random() % CeilDiv(bytes_each, kStep) * kStep;
      const uint64_t size = std::min(kStep << (random() % 7), bytes_each - offset);
      CFS_RETURN_IF_ERROR(CheckPattern(opened, file, offset, size));
      read += size;
    }
    return Ok();
  });
}

}  // namespace cipherfs::scale
