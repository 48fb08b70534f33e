#include "tools/service/handlers.h"
#include "tools/service/tree_stream.h"

namespace cipherfs {

StatusOr<rpc::Response> Handle(Vault& vault, const rpc::PutTree& request, const ByteSource& input) {
  TreeStreamReader reader(input);
  CFS_RETURN_IF_ERROR(PutTree(
      vault, request.key(), [&] { return reader.Next(); },
      [&](MutableBytes out) { return reader.Read(out); }, request.umask()));
  return rpc::Response();
}

StatusOr<rpc::Response> Handle(Vault& vault, const rpc::GetTree& request, const ByteSink& output) {
  constexpr size_t kSendBytes = 256 * kKiB;
  std::string waiting;
  const auto send = [&] {
    Status status = waiting.empty() ? Ok() : output(waiting);
    waiting.clear();
    return status;
  };
  const auto add_entry = [&](const TreeEntry& entry) {
    AppendTreeEntry(entry, waiting);
    return waiting.size() < kSendBytes ? Ok() : send();
  };
  const auto add_content = [&](std::string_view bytes) -> Status {
    if (waiting.size() + bytes.size() < kSendBytes) {
      waiting += bytes;
      return Ok();
    }
    CFS_RETURN_IF_ERROR(send());
    return output(bytes);
  };
  CFS_RETURN_IF_ERROR(GetTree(vault, request.key(), add_entry, add_content));
  CFS_RETURN_IF_ERROR(send());
  return rpc::Response();
}

}  // namespace cipherfs
