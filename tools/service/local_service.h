#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <utility>

#include "tools/service/service.h"

namespace cipherfs {

class Vault;

class LocalService final : public Service {  // Thread-safe.
 public:
  // `close` answers an rpc::Close.
  explicit LocalService(
      Vault& vault, std::string mounted_at = {},
      std::function<StatusOr<bool>()> close = [] { return false; })
      : vault_(vault), mounted_at_(std::move(mounted_at)), close_(std::move(close)) {}

  StatusOr<rpc::Response> Call(const rpc::Request& request, const Streams& streams) override;
  // Whether a call has asked for that.
  bool publishes_at_unmount() const { return publishes_at_unmount_; }

 private:
  Vault& vault_;
  const std::string mounted_at_;
  const std::function<StatusOr<bool>()> close_;
  std::atomic<bool> publishes_at_unmount_ = false;
};

}  // namespace cipherfs
