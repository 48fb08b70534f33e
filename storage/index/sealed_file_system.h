#pragma once

#include <rocksdb/file_system.h>

#include <memory>

#include "storage/crypto/random.h"
#include "storage/crypto/secret.h"
#include "storage/disk/anchored_directory.h"

namespace cipherfs {

// The only directory that RocksDB sees. No real path reaches it.
inline constexpr const char* kDatabasePath = "/index";
// Names the manifest. A directory without it holds no database.
inline constexpr const char* kCurrentFileName = "CURRENT";

// Keeps one database in `directory`, every file sealed as sealed_file.h describes. It stores no
// write-ahead log, options file, info log or lock file.
std::shared_ptr<rocksdb::FileSystem> NewSealedFileSystem(AnchoredDirectory directory,
                                                         const SecretKey& key, Random& random);

}  // namespace cipherfs
