#pragma once

#include <absl/strings/str_cat.h>

#include <chrono>
#include <nlohmann/json.hpp>
#include <string>

#include "storage/base/status.h"

namespace cipherfs::scale {

using Json = nlohmann::ordered_json;

inline Status Wrong(const std::string& what) { return Fail(Failure::kOther, what); }

template <class Found, class Expected>
Status ExpectEqual(const std::string& what, const Found& found, const Expected& expected) {
  if (found == expected) return Ok();
  return Wrong(absl::StrCat("wrong ", what, ": ", Json(found).dump(), " instead of ",
                            Json(expected).dump()));
}

inline double MonotonicSeconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

class Stopwatch {
 public:
  double seconds() const { return MonotonicSeconds() - start_; }

 private:
  double start_ = MonotonicSeconds();
};

}  // namespace cipherfs::scale
