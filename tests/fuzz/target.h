#pragma once

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <print>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace cipherfs {

struct FuzzTarget {
  std::vector<std::string> seeds;  // Valid inputs, made by the product.
  std::function<void(std::string_view input)> run;
};

// Makers, by name, as each target sets up a world of its own.
using FuzzTargets = std::map<std::string, FuzzTarget (*)()>;

FuzzTargets StorageTargets();
FuzzTargets StoreTargets();
FuzzTargets PeerTargets();
FuzzTargets VaultTargets();
FuzzTargets ToolTargets();

inline void Require(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::println(stderr, "{}:{}: a requirement does not hold", where.file_name(), where.line());
  std::abort();
}

}  // namespace cipherfs
