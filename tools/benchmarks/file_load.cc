// Reads and writes one file in a given pattern, and compares every byte read with what was written.
// Usage: file_load PATTERN FILE MIB [COUNT]

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <functional>
#include <iostream>
#include <map>
#include <random>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace {

constexpr uint64_t kBlockBytes = 4096;
constexpr uint64_t kBlocksPerMiB = 256;

void Require(bool succeeded, const char* call) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), call);
}

// Noise from a pool, with each block stamped so that no two are equal, in one file or across files.
class Content {
 public:
  explicit Content(uint64_t seed) : pool_(kPoolBlocks * kBlockBytes / sizeof(uint64_t)) {
    std::mt19937_64 random(seed);
    for (uint64_t& word : pool_) word = random();
  }

  void Fill(char* out, uint64_t block, bool is_patched) const {
    const uint64_t stamp = StampOf(block, is_patched);
    std::memcpy(out, NoiseOf(block), kBlockBytes);
    std::memcpy(out, &stamp, sizeof(stamp));
  }
  void Check(const char* in, uint64_t block, bool is_patched) const {
    const uint64_t stamp = StampOf(block, is_patched);
    if (std::memcmp(in, &stamp, sizeof(stamp)) != 0 ||
        std::memcmp(in + sizeof(stamp), NoiseOf(block) + sizeof(stamp),
                    kBlockBytes - sizeof(stamp)) != 0) {
      throw std::runtime_error("block " + std::to_string(block) + " is wrong");
    }
  }

 private:
  static constexpr uint64_t kPoolBlocks = 1021;  // Prime, so that it lines up with nothing.

  static uint64_t StampOf(uint64_t block, bool is_patched) {
    return (2 * block) + (is_patched ? 1 : 0);
  }
  const char* NoiseOf(uint64_t block) const {
    return reinterpret_cast<const char*>(pool_.data()) + (block % kPoolBlocks * kBlockBytes);
  }

  std::vector<uint64_t> pool_;
};

class Load {
 public:
  Load(const std::string& path, int flags, uint64_t mib, uint64_t count)
      : file_(open(path.c_str(), flags, 0644)),
        blocks_(mib * kBlocksPerMiB),
        count_(count),
        seed_(std::hash<std::string>()(path)),
        content_(seed_),
        patched_(blocks_) {
    Require(file_ >= 0, "open");
  }

  void Write(uint64_t span, bool syncs_each) {
    for (uint64_t block = 0; block < blocks_; block += span) {
      WriteAt(block, span, false);
      if (syncs_each) Require(fsync(file_) == 0, "fsync");
    }
    Require(fsync(file_) == 0, "fsync");
  }
  void Patch() {
    for (const uint64_t block : RandomStarts(1)) WriteAt(block, 1, true);
    Require(fsync(file_) == 0, "fsync");
  }
  // COUNT is that of an earlier Patch.
  void Read(uint64_t span) {
    for (const uint64_t block : RandomStarts(1)) patched_[block] = true;
    for (uint64_t block = 0; block < blocks_; block += span) ReadAt(block, span);
  }
  // COUNT runs, each of `reads` reads in sequence.
  void ReadRuns(uint64_t span, uint64_t reads) {
    for (const uint64_t start : RandomStarts(span * reads)) {
      for (uint64_t read = 0; read < reads; ++read) ReadAt(start + (read * span), span);
    }
  }
  void ReadMapped() const {
    void* const mapped = mmap(nullptr, blocks_ * kBlockBytes, PROT_READ, MAP_SHARED, file_, 0);
    Require(mapped != MAP_FAILED, "mmap");
    for (uint64_t block = 0; block < blocks_; ++block) {
      content_.Check(static_cast<const char*>(mapped) + (block * kBlockBytes), block, false);
    }
  }
  void Close() const { Require(close(file_) == 0, "close"); }

 private:
  struct alignas(kBlockBytes) Block {
    std::array<char, kBlockBytes> bytes;
  };

  std::vector<uint64_t> RandomStarts(uint64_t span) const {
    if (span > blocks_) throw std::runtime_error("the file is too small for this pattern");
    std::mt19937_64 random(seed_);
    std::vector<uint64_t> starts(count_);
    for (uint64_t& start : starts) start = random() % (blocks_ - span + 1);
    return starts;
  }
  void WriteAt(uint64_t first, uint64_t span, bool is_patch) {
    for (uint64_t i = 0; i < span; ++i) content_.Fill(buffer_[i].bytes.data(), first + i, is_patch);
    const ssize_t count =
        pwrite(file_, buffer_.data(), span * kBlockBytes, static_cast<off_t>(first * kBlockBytes));
    Require(std::cmp_equal(count, span * kBlockBytes), "write");
  }
  void ReadAt(uint64_t first, uint64_t span) {
    const ssize_t count =
        pread(file_, buffer_.data(), span * kBlockBytes, static_cast<off_t>(first * kBlockBytes));
    Require(std::cmp_equal(count, span * kBlockBytes), "read");
    for (uint64_t i = 0; i < span; ++i)
      content_.Check(buffer_[i].bytes.data(), first + i, patched_[first + i]);
  }

  const int file_;
  const uint64_t blocks_;
  const uint64_t count_;
  const uint64_t seed_;
  const Content content_;
  std::vector<bool> patched_;
  std::vector<Block> buffer_{kBlocksPerMiB};
};

struct Pattern {
  int flags = 0;
  void (*run)(Load&) = nullptr;
};

std::map<std::string, Pattern> Patterns() {
  constexpr int kWrites = O_WRONLY | O_CREAT;
  return {
      {"write-1m", {kWrites, [](Load& load) { load.Write(kBlocksPerMiB, false); }}},
      {"write-4k", {kWrites, [](Load& load) { load.Write(1, false); }}},
      {"write-fsync", {kWrites, [](Load& load) { load.Write(1, true); }}},
      {"patch", {kWrites, [](Load& load) { load.Patch(); }}},
      {"read-1m", {O_RDONLY, [](Load& load) { load.Read(kBlocksPerMiB); }}},
      {"read-4k", {O_RDONLY, [](Load& load) { load.Read(1); }}},
      {"read-direct", {O_RDONLY | O_DIRECT, [](Load& load) { load.Read(kBlocksPerMiB); }}},
      {"read-mapped", {O_RDONLY, [](Load& load) { load.ReadMapped(); }}},
      {"range-4k", {O_RDONLY, [](Load& load) { load.ReadRuns(1, 1); }}},
      {"range-256k", {O_RDONLY, [](Load& load) { load.ReadRuns(64, 1); }}},
      {"seek", {O_RDONLY, [](Load& load) { load.ReadRuns(16, 48); }}},
  };
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const std::map<std::string, Pattern> patterns = Patterns();
  if (words.size() < 3 || !patterns.contains(words[0]))
    throw std::runtime_error("usage: file_load PATTERN FILE MIB [COUNT]");
  const Pattern& pattern = patterns.at(words[0]);
  Load load(words[1], pattern.flags, std::stoull(words[2]),
            words.size() > 3 ? std::stoull(words[3]) : 0);
  pattern.run(load);
  load.Close();
} catch (const std::exception& error) {
  std::cerr << "file_load: " << error.what() << "\n";
  return 1;
}
