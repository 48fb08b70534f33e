#pragma once

#include <gtest/gtest.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "storage/stores/store.h"
#include "tests/support/status_checks.h"

namespace cipherfs {

using Listing = std::map<std::string, uint64_t>;

inline constexpr std::string_view kAbsent = "(absent)";

inline Status Put(Store& store, std::string_view key, std::string_view bytes,
                  const StoreCall& call = {}) {
  return store.Put(key, bytes, Sha256::Of(bytes), call);
}

// The bytes read, kAbsent, or a failure's message in brackets.
inline std::string Describe(const Store::ReadResult& read, std::string_view buffer) {
  if (!read.ok()) return "(" + std::string(read.status().message()) + ")";
  return std::string(read->has_value() ? buffer.substr(0, **read) : kAbsent);
}

inline std::string Get(Store& store, std::string_view key, size_t room = kMiB) {
  std::string buffer(room, '\0');
  return Describe(store.Get(key, buffer), buffer);
}

inline std::string GetRange(Store& store, std::string_view key, uint64_t offset, size_t size) {
  std::string buffer(size, '\0');
  return Describe(store.GetRange(key, offset, buffer), buffer);
}

inline Status TryGet(Store& store, std::string_view key, const StoreCall& call = {}) {
  std::string buffer(kMiB, '\0');
  return store.Get(key, buffer, call).status();
}

inline Status TryList(Store& store, std::string_view prefix = "", const StoreCall& call = {}) {
  return store.List(prefix, [](std::string_view, uint64_t) { return Ok(); }, call);
}

inline Listing List(Store& store, std::string_view prefix = "") {
  Listing listing;
  EXPECT_OK(store.List(prefix, [&](std::string_view key, uint64_t size) {
    EXPECT_TRUE(listing.emplace(key, size).second) << key << " came twice";
    return Ok();
  }));
  return listing;
}

inline testing::AssertionResult Fails(const Status& status, Failure failure,
                                      std::string_view words = "") {
  if (!status.ok() && FailureOf(status) == failure && MessageOf(status).contains(words)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << status.ToString();
}

inline testing::AssertionResult IsUnreachable(const Status& status, std::string_view words = "") {
  return Fails(status, Failure::kUnreachable, words);
}

inline void ExpectEveryCallUnreachable(Store& store, std::string_view words) {
  EXPECT_TRUE(IsUnreachable(Put(store, "packs/new", "bytes"), words));
  EXPECT_TRUE(IsUnreachable(TryGet(store, "packs/absent"), words));
  EXPECT_TRUE(IsUnreachable(TryList(store, "heads/"), words));
  EXPECT_TRUE(IsUnreachable(store.Remove("packs/absent"), words));
}

}  // namespace cipherfs
