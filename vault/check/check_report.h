#pragma once

#include <algorithm>
#include <cerrno>
#include <cstdint>

#include "storage/base/status.h"
#include "vault/check/check.h"

namespace cipherfs {

// Whether a failure is a finding about the vault, and not about this run.
inline bool IsFinding(const Status& status) {
  const int error = SystemErrorOf(status).value_or(0);
  return FailureOf(status) == Failure::kDamage || error == ENOENT || error == EIO ||
         error == ELOOP || error == ENOTDIR;
}

// Where the stages of one check send what they find and how far they are. Not thread-safe.
class CheckReport {
 public:
  explicit CheckReport(const CheckOptions& options) : options_(options) {}

  const CheckOptions& options() const { return options_; }
  CheckSummary& summary() { return summary_; }

  Status Add(const Problem& problem) {
    ++summary_.problems;
    if (problem.repaired) ++summary_.repaired;
    return options_.report(problem);
  }

  void ExpectBytes(uint64_t bytes) { total_bytes_ = bytes; }
  void CountBytes(uint64_t bytes) { done_bytes_ += bytes; }
  Status ShowProgress() const {
    return options_.progress(done_bytes_, std::max(done_bytes_, total_bytes_));
  }

 private:
  const CheckOptions& options_;
  CheckSummary summary_;
  uint64_t done_bytes_ = 0;
  uint64_t total_bytes_ = 0;
};

}  // namespace cipherfs
