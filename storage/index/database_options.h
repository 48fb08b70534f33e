#pragma once

#include <rocksdb/options.h>

#include <cstddef>

namespace cipherfs {

// Options under which RocksDB flushes only when told to, never recovers by itself, and keeps its
// caches and memtable within `memory_bytes` as long as the memtable alone fits.
rocksdb::Options DatabaseOptions(rocksdb::Env& env, size_t memory_bytes);

}  // namespace cipherfs
