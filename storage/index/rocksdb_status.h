#pragma once

#include <rocksdb/io_status.h>
#include <rocksdb/status.h>

#include "storage/base/status.h"

// Carries our failures through RocksDB and back.

namespace cipherfs {

// Never NoSpace or retryable, either of which would start RocksDB's own recovery and flush a
// half-filled memtable.
rocksdb::IOStatus ToRocksDb(const Status& status);

// A failed system call becomes the SystemError that it was. Anything else that RocksDB can object
// to is in the files, and so is damage.
Status FromRocksDb(const rocksdb::Status& status);

}  // namespace cipherfs
