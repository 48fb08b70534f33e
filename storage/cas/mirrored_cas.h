#pragma once

#include <absl/functional/function_ref.h>

#include <array>
#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/mutex.h"
#include "storage/base/status.h"
#include "storage/cas/cas.h"
#include "storage/disk/finding.h"

namespace cipherfs {

// Keeps each leaf in two CAS roots. Reading needs only one of them to work. Thread-safe.
class MirroredCas {
 public:
  static constexpr size_t kCopies = 2;
  struct Kind {
    std::array<std::string_view, kCopies> directories;
    std::string_view noun;  // What messages call a leaf.
    size_t max_bytes = 0;
  };

  // Makes a root that is missing.
  static StatusOr<std::unique_ptr<MirroredCas>> Open(const AnchoredDirectory& parent,
                                                     const Kind& kind, Random& random);

  // Makes both copies durable.
  Status Put(std::string_view bytes) CFS_EXCLUDES(mutex_);
  // Removes what copies there are.
  Status Remove(const Digest& digest) CFS_EXCLUDES(mutex_);
  // How many roots have a file under each name. Reads no leaf.
  StatusOr<std::map<Digest, size_t>> List();
  // Of a copy, without reading it.
  StatusOr<uint64_t> SizeOf(const Digest& digest);
  // The first good copy. Fails with Damage, naming both files, if there is none.
  StatusOr<std::string> Get(const Digest& digest);
  // Restores any bad copy of a leaf from its `bytes`. A failure is only logged.
  void Heal(const Digest& digest, std::string_view bytes) CFS_EXCLUDES(mutex_);

  // Reads both copies of a leaf, and adds what is wrong with them, or what `check` says against
  // their content, to `findings`. With `repair`, restores a bad copy of content that passes.
  void Verify(const Digest& digest, absl::FunctionRef<Status(std::string_view bytes)> check,
              bool repair, std::vector<Finding>& findings) CFS_EXCLUDES(mutex_);

  // Messages that name both of a leaf's files.
  std::string DescribeMissing(const Digest& digest) const;
  std::string DescribeRejected(const Digest& digest, const Status& reason) const;

 private:
  struct Root {
    std::string path;
    StatusOr<std::unique_ptr<Cas>> cas;

    StatusOr<std::string> Get(const Digest& digest, size_t max_bytes) const;
    Status Put(std::string_view bytes) const;
    std::string PathOf(const Digest& digest) const;
  };

  MirroredCas(const Kind& kind, std::array<Root, kCopies> roots)
      : kind_(kind), roots_(std::move(roots)) {}
  std::string DescribeCopy(const Root& root, const Digest& digest, const Status& problem) const;
  Status NoGoodCopy(const Digest& digest, const Status& first, const Status& second) const;

  const Kind kind_;
  const std::array<Root, kCopies> roots_;
  Mutex mutex_;  // Keeps a leaf that is half stored from being taken for a damaged one.
};

}  // namespace cipherfs
