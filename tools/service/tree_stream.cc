#include "tools/service/tree_stream.h"

#include <algorithm>
#include <array>
#include <utility>

#include "tools/service/service.h"
#include "vault/tree/proto_types.h"

namespace cipherfs {
namespace {

constexpr size_t kLengthBytes = sizeof(uint32_t);
constexpr size_t kMaxEntryBytes = 64 * kKiB;

Status Malformed() { return Fail(Failure::kBadInput, "the stream of a tree is malformed"); }

StatusOr<TreeEntry> ParseEntry(std::string_view bytes) {
  rpc::TreeEntry message;
  if (!ParseMessage(bytes, message)) return Malformed();
  return TreeEntry{message.depth(),          message.name(), message.mode(),
                   FromRpc(message.mtime()), message.size(), message.device(),
                   message.link_target()};
}

}  // namespace

void AppendTreeEntry(const TreeEntry& entry, std::string& stream) {
  rpc::TreeEntry message;
  message.set_depth(entry.depth);
  message.set_name(entry.name);
  message.set_mode(entry.mode);
  *message.mutable_mtime() = ToRpc(entry.mtime);
  message.set_size(entry.size);
  message.set_device(entry.device);
  message.set_link_target(entry.link_target);
  AppendBigEndian(static_cast<uint32_t>(message.ByteSizeLong()), stream);
  message.AppendToString(&stream);
}

StatusOr<size_t> TreeStreamReader::Read(MutableBytes out) {
  if (unread_.empty()) {
    if (out.size() >= buffer_.size()) return input_(out);
    CFS_ASSIGN_OR_RETURN(const size_t size, input_(buffer_));
    unread_ = {buffer_.data(), size};
  }
  const size_t size = unread_.copy(out.data(), out.size());
  unread_.remove_prefix(size);
  return size;
}

StatusOr<size_t> TreeStreamReader::Fill(MutableBytes out) {
  size_t done = 0;
  for (size_t size = 1; size > 0 && done < out.size(); done += size) {
    CFS_ASSIGN_OR_RETURN(size, Read(out.subspan(done)));
  }
  return done;
}

StatusOr<std::optional<TreeEntry>> TreeStreamReader::Next() {
  std::array<char, kLengthBytes> length{};
  CFS_ASSIGN_OR_RETURN(size_t size, Fill(length));
  if (size == 0) return std::nullopt;
  if (size < kLengthBytes || LoadBigEndian<uint32_t>(length.data()) > kMaxEntryBytes)
    return Malformed();
  std::string bytes(LoadBigEndian<uint32_t>(length.data()), '\0');
  CFS_ASSIGN_OR_RETURN(size, Fill(bytes));
  if (size < bytes.size()) return Malformed();
  CFS_ASSIGN_OR_RETURN(TreeEntry entry, ParseEntry(bytes));
  return entry;
}

ByteSink SplitTreeStream(TreeSink entries, ByteSink content) {
  return [entries = std::move(entries), content = std::move(content), head = std::string(),
          content_left = uint64_t{0}](std::string_view bytes) mutable -> Status {
    const auto wanted = [&] {
      return kLengthBytes + (head.size() < kLengthBytes ? 0 : LoadBigEndian<uint32_t>(head.data()));
    };
    while (!bytes.empty()) {
      const std::string_view part =
          bytes.substr(0, content_left > 0 ? content_left : wanted() - head.size());
      bytes.remove_prefix(part.size());
      if (content_left > 0) {
        content_left -= part.size();
        CFS_RETURN_IF_ERROR(content(part));
      } else if (head += part; head.size() == wanted()) {
        CFS_ASSIGN_OR_RETURN(const TreeEntry entry,
                             ParseEntry(std::string_view(head).substr(kLengthBytes)));
        head.clear();
        content_left = entry.size;
        CFS_RETURN_IF_ERROR(entries(entry));
      }
    }
    return Ok();
  };
}

}  // namespace cipherfs
