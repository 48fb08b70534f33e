#pragma once

#include <gmock/gmock.h>

#include <map>
#include <memory>
#include <string>

#include "storage/index/index.h"
#include "tests/storage/disk/plain_files.h"
#include "tests/support/fakes.h"
#include "tests/support/simulated_disk.h"

namespace cipherfs {

using Rows = std::map<std::string, std::string>;

class IndexFixture : public testing::Test {
 protected:
  static AnchoredDirectory DirectoryOn(Disk& disk, std::string_view path = "/vault/rows") {
    return AnchoredDirectory::Open(disk, path, AnchoredDirectory::IfMissing::kCreate).value();
  }

  StatusOr<std::unique_ptr<Index>> TryOpen(Disk& disk) {
    return Index::Open(DirectoryOn(disk), key_, random_);
  }
  std::unique_ptr<Index> Open(Disk& disk) { return TryOpen(disk).value(); }

  static StatusOr<Rows> AllRows(const Index& index) {
    Rows rows;
    CFS_RETURN_IF_ERROR(index.Scan("", "", [&](std::string_view key, std::string_view value) {
      rows.emplace(key, value);
      return true;
    }));
    return rows;
  }

  StatusOr<Rows> StoredRows(Disk& disk) {
    CFS_ASSIGN_OR_RETURN(const std::unique_ptr<Index> index, TryOpen(disk));
    return AllRows(*index);
  }

  // Overwrites, adds and deletes rows in both, enough for a table of a few frames.
  void Change(Index& index, Rows& rows) {
    if (!rows.empty()) index.Delete(rows.extract(rows.begin()).key());
    for (int i = 0; i < 30; ++i) {
      const std::string key = i % 2 == 0 ? "shared " + std::to_string(i) : random_.Bytes(8);
      index.Put(key, rows[key] = random_.Bytes(300));
    }
  }

  static Status Commit(Index& index) {
    index.Freeze();
    CFS_RETURN_IF_ERROR(index.WriteFrozen());
    index.ReleaseFrozen();
    return Ok();
  }

  SeededRandom random_{1};
  SecretKey key_ = random_.NewKey();
  SimulatedDisk disk_{1};
};

}  // namespace cipherfs
