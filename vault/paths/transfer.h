#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string_view>

#include "storage/base/bytes.h"
#include "storage/base/status.h"
#include "vault/types.h"

// Streaming files in and out by key. A key is a path inside the vault without a leading slash.
// Symbolic links in it are not followed. A key that names nothing is a PosixError with ENOENT or
// ENOTDIR, and a malformed one is Failure::kBadInput.

namespace cipherfs {

class FileHandle;
class Vault;

// Fills some of `out` and returns how much; 0 at the end.
using ByteSource = std::function<StatusOr<size_t>(MutableBytes out)>;
using ByteSink = std::function<Status(std::string_view bytes)>;

struct ByteRange {
  uint64_t offset = 0;
  uint64_t length = std::numeric_limits<uint64_t>::max();
};

// Durably saves all of `source` as one new version of `key`, making its parent directories, or
// changes nothing. `umask` applies to the file and the directories that it makes.
StatusOr<Attributes> PutFile(Vault& vault, std::string_view key, const ByteSource& source,
                             uint32_t umask = 022);

// Streams the part of `range` that lies within the file, and returns how many bytes that was.
// With a `version`, reads that one from the history of `key`; an unknown one is ENOENT. Without,
// a file that is being written is first saved, so that the result is of one moment.
StatusOr<uint64_t> GetFile(Vault& vault, std::string_view key, const ByteSink& sink,
                           ByteRange range = {}, std::optional<VersionId> version = {});

// Opens what GetFile reads. Null for a file in which nothing has been saved.
StatusOr<std::unique_ptr<FileHandle>> OpenKey(Vault& vault, std::string_view key,
                                              std::optional<VersionId> version = {});

// GetFile, for a file that is open.
StatusOr<uint64_t> StreamFile(FileHandle& file, const ByteSink& sink, ByteRange range = {});

// Reads what VersionId::Hex wrote.
StatusOr<VersionId> ParseVersionId(std::string_view hex);

}  // namespace cipherfs
