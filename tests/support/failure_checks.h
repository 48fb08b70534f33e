#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "tests/support/status_checks.h"

namespace cipherfs {

// Whether `result` is an error of this kind whose message contains `text`.
template <class T>
testing::AssertionResult FailsWith(const T& result, Failure kind, std::string_view text = {}) {
  const Status status = StatusOf(result);
  if (!status.ok() && FailureOf(status) == kind && MessageOf(status).contains(text))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << status;
}

// For an object with any one byte changed: it is corrupt, another's, or of a newer format.
template <class T>
testing::AssertionResult IsRejectedAsTampered(const T& result) {
  if (FailsWith(result, Failure::kDamage) || FailsWith(result, Failure::kNotPermitted))
    return testing::AssertionSuccess();
  return FailsWith(result, Failure::kOther, "upgrade cipherfs");
}

}  // namespace cipherfs
