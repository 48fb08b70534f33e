#pragma once

#include <rocksdb/env.h>

#include <memory>

#include "storage/base/status.h"

namespace cipherfs {

// Starts the process's flush and compaction threads, unless they are running. Otherwise RocksDB
// starts them when it first needs them, and throws with its locks held if it cannot.
Status StartDatabaseThreads();

// RocksDB's default threads and clock around `file_system`. Must outlive the database.
std::unique_ptr<rocksdb::Env> NewDatabaseEnv(
    const std::shared_ptr<rocksdb::FileSystem>& file_system);

// Drops RocksDB's messages, which can quote keys.
std::shared_ptr<rocksdb::Logger> NewSilentLogger();

}  // namespace cipherfs
