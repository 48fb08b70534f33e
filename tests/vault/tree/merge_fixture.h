#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <memory>
#include <string>

#include "tests/support/status_checks.h"
#include "tests/vault/simulation/device.h"
#include "tests/vault/simulation/shown_tree.h"
#include "vault/engine.h"
#include "vault/merge/conflict_resolver.h"
#include "vault/paths/key.h"
#include "vault/paths/transfer.h"
#include "vault/sync/sync.h"

namespace cipherfs {

// Three writers that share one store. Each operation is later than the one before, on any device.
class MergeFixture : public testing::Test {
 protected:
  using Files = std::map<std::string, std::string>;

  void SetUp() override {
    ASSERT_OK(first_.Found());
    ASSERT_OK(second_.Join(first_, first_, Role::kWriter));
    ASSERT_OK(third_.Join(first_, first_, Role::kWriter));
    SyncAll();
  }

  void AdvanceClocks() {
    int64_t latest = 0;
    for (Device* device : {&first_, &second_, &third_})
      latest = std::max(latest, device->clock().Now().seconds);
    for (Device* device : {&first_, &second_, &third_})
      device->clock().AdvanceSeconds(latest + 1 - device->clock().Now().seconds);
  }

  void Sync(Device& device, SyncScope scope = SyncScope::kEverything) {
    AdvanceClocks();
    ASSERT_OK(SyncVault(device.vault(), {.scope = scope}));
  }
  void SyncAll() {
    for (Device* device : {&first_, &second_, &third_, &first_, &second_, &third_}) Sync(*device);
  }
  // Exchanges the records of `first_` and `second_` without resolving any conflict.
  void ExchangeRecords() {
    for (Device* device : {&first_, &second_, &first_}) Sync(*device, SyncScope::kPublishing);
  }

  // Resolves conflicts without syncing.
  void Resolve(Device& device) {
    AdvanceClocks();
    ConflictResolver resolver(device.vault().engine().files(), device.vault().engine().contents());
    ASSERT_OK(resolver.Run({}, IgnoreProgress));
  }

  void Put(Device& device, std::string_view path, std::string_view bytes) {
    AdvanceClocks();
    const ByteSource source = [&](MutableBytes out) {
      const size_t size = bytes.copy(out.data(), out.size());
      bytes.remove_prefix(size);
      return size;
    };
    ASSERT_OK(PutFile(device.vault(), path, source));
  }

  // Opens `name` in the root for writing, and creates it if necessary.
  std::unique_ptr<FileHandle> Open(Device& device, const std::string& name) {
    AdvanceClocks();
    std::optional<Attributes> file = device.vault().Lookup(kRootNode, name).value();
    if (!file) file = device.vault().Create({kRootNode, name}, {}).value();
    return device.vault().OpenFile(file->node, {.write = true}).value();
  }

  void Unlink(Device& device, const std::string& path) {
    AdvanceClocks();
    ASSERT_OK(device.vault().Unlink(Locate(device, path)));
  }

  void Rename(Device& device, const std::string& from, const std::string& to) {
    AdvanceClocks();
    ASSERT_OK(device.vault().Rename(Locate(device, from), Locate(device, to)));
  }

  static Location Locate(Device& device, const std::string& path) {
    const size_t slash = path.rfind('/');
    if (slash == std::string::npos) return {kRootNode, path};
    const Location parent = Locate(device, path.substr(0, slash));
    return {device.vault().Lookup(parent.directory, parent.name).value()->node,
            path.substr(slash + 1)};
  }

  // The content of each regular file, by its path without a leading slash.
  static Files ReadFiles(Device& device) {
    Files files;
    for (const auto& [path, attributes] : ReadAllAttributes(device.vault()).value()) {
      if (!S_ISREG(attributes.mode)) continue;
      std::string bytes(attributes.size, '\0');
      EXPECT_OK(device.vault().OpenFile(attributes.node).value()->Read(0, bytes)) << path;
      files[path.substr(1)] = std::move(bytes);
    }
    return files;
  }

  // The first path that has the form of a conflict copy's.
  static std::string FindCopy(Device& device) {
    for (const auto& [path, attributes] : ReadAllAttributes(device.vault()).value()) {
      if (path.contains("conflict")) return path.substr(1);
    }
    return "no conflict copy";
  }

  static uint64_t CountConflicts(Device& device) { return device.vault().GetStatus()->conflicts; }

  // Syncs, and returns the files, which must be the same on all devices.
  Files Converge() {
    SyncAll();
    const Files files = ReadFiles(first_);
    EXPECT_TRUE(ReadFiles(second_) == files && ReadFiles(third_) == files);
    return files;
  }

  SimulatedNetwork network_{/*sites=*/1, /*seed=*/1};
  Writes writes_;
  Device first_{"first", /*seed=*/1, network_, writes_};
  Device second_{"second", /*seed=*/2, network_, writes_};
  Device third_{"third", /*seed=*/3, network_, writes_};
};

}  // namespace cipherfs
