#pragma once

#include <gtest/gtest.h>

#include "storage/base/status.h"

namespace cipherfs {

inline Status StatusOf(const Status& status) { return status; }
template <class T>
Status StatusOf(const StatusOr<T>& result) {
  return result.status();
}

template <class T>
testing::AssertionResult IsOk(const T& result) {
  if (result.ok()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << StatusOf(result).message();
}

}  // namespace cipherfs

#define ASSERT_OK(expression) ASSERT_TRUE(::cipherfs::IsOk(expression))
#define EXPECT_OK(expression) EXPECT_TRUE(::cipherfs::IsOk(expression))

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSERT_OK_AND_ASSIGN_INNER(result, target, expression) \
  auto result = (expression);                                  \
  ASSERT_OK(result);                                           \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define ASSERT_OK_AND_ASSIGN(target, expression) \
  ASSERT_OK_AND_ASSIGN_INNER(CFS_CONCAT(cfs_result_, __COUNTER__), target, expression)
