#pragma once

#include <memory>

#include "vault/paths/transfer.h"
#include "vault/tree/records.pb.h"

namespace cipherfs {

class Engine;
class FileContent;

// Small enough to stay in the processor's cache between the two copies.
inline constexpr size_t kStagingBufferBytes = 256 * kKiB;

// Content that a put has stored, and that no version names yet.
struct StagedContent {
  std::shared_ptr<FileContent> holder = nullptr;  // Keeps its units from the collector.
  pb::Content content = {};
  bool has_sqlite_header = false;
};

// Stores all of `source`, which it reads into `buffer`.
StatusOr<StagedContent> StageContent(Engine& engine, const ByteSource& source, MutableBytes buffer);

}  // namespace cipherfs
