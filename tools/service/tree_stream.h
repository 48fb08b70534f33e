#pragma once

#include <string>

#include "vault/paths/tree_transfer.h"

namespace cipherfs {

// A tree as one stream of bytes. Each entry is an rpc::TreeEntry after its length in four bytes,
// and then its content.

void AppendTreeEntry(const TreeEntry& entry, std::string& stream);

// Takes the stream apart for a reader that pulls. `input` must outlive it.
class TreeStreamReader {
 public:
  explicit TreeStreamReader(const ByteSource& input) : input_(input) {}

  // These are a TreeSource and its ByteSource.
  StatusOr<std::optional<TreeEntry>> Next();
  StatusOr<size_t> Read(MutableBytes out);

 private:
  StatusOr<size_t> Fill(MutableBytes out);

  const ByteSource& input_;
  std::string buffer_ = std::string(256 * kKiB, '\0');
  std::string_view unread_;
};

// The same, as the stream is pushed.
ByteSink SplitTreeStream(TreeSink entries, ByteSink content);

}  // namespace cipherfs
