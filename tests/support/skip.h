#pragma once

#include <gtest/gtest.h>

#include <cstdlib>

// Ends a test or its SetUp that this machine cannot run. It is skipped or, if
// CIPHERFS_REQUIRE_ALL_TESTS is set, fails.
#define SKIP_OR_FAIL(reason)                                                        \
  do {                                                                              \
    if (secure_getenv("CIPHERFS_REQUIRE_ALL_TESTS") != nullptr) FAIL() << (reason); \
    GTEST_SKIP() << (reason);                                                       \
  } while (false)
