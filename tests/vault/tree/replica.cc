#include "tests/vault/tree/replica.h"

#include <absl/strings/str_format.h>
#include <google/protobuf/io/coded_stream.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cerrno>

#include "vault/tree/edit_names.h"
#include "vault/tree/edit_nodes.h"
#include "vault/tree/edit_vault.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"
#include "vault/tree/past.h"

namespace cipherfs {

Replica::Replica(const std::string& device, LogId log, FakeClock& clock)
    : log_(log),
      clock_(clock),
      index_(Index::Open(
                 AnchoredDirectory::Open(disk_, "/index", AnchoredDirectory::IfMissing::kCreate)
                     .value(),
                 key_, random_)
                 .value()),
      tree_(Tree::Open(*index_, {}).value()) {
  EXPECT_TRUE(Edit([&](Transaction& transaction) {
                transaction.Add().mutable_log_start()->set_device_name(device);
                return transaction.Commit();
              }).ok());
}

Status Replica::Edit(const std::function<Status(Transaction&)>& edit) {
  clock_.AdvanceSeconds(1);
  std::string output;
  Transaction transaction(*tree_, log_, clock_.Now(), output, /*is_admin=*/true);
  Status status = edit(transaction);
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(output.data()),
                                               static_cast<int>(output.size()));
  int start = 0;
  for (int size = 0; input.ReadVarintSizeAsInt(&size) && input.Skip(size);) {
    records_.push_back(output.substr(start, input.CurrentPosition() - start));
    start = input.CurrentPosition();
  }
  return status;
}

Status Replica::Receive(const std::vector<std::string>& records) {
  for (const std::string& record : records) {
    CFS_RETURN_IF_ERROR(ApplyRecords(*tree_, record, {.is_admin = true}));
    if (!std::ranges::contains(records_, record)) records_.push_back(record);
  }
  return Ok();
}

StatusOr<Location> Replica::Locate(const std::string& path, const Moment& at) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return Location{kRootNode, path};
  CFS_ASSIGN_OR_RETURN(const Attributes parent, Stat(path.substr(0, slash), at));
  return Location{parent.node, path.substr(slash + 1)};
}

StatusOr<Attributes> Replica::Stat(const std::string& path, const Moment& at) {
  CFS_ASSIGN_OR_RETURN(const Location location, Locate(path, at));
  CFS_ASSIGN_OR_RETURN(const auto resident, Resolve(View(at), location.directory, location.name));
  if (!resident) return PosixError(ENOENT);
  return AttributesOf(View(at), resident->id);
}

TreeView& Replica::View(const Moment& at) {
  if (!at.is_past()) return *tree_;
  past_ = tree_->past().ViewAt(at).value();
  return *past_;
}

Moment Replica::Snapshot() {
  Moment moment;
  EXPECT_TRUE(Edit([&](Transaction& transaction) {
                moment.snapshot = AddSnapshot(transaction, "snapshot").value().id;
                return Ok();
              }).ok());
  return moment;
}

Status Replica::Write(const std::string& path, const std::string& text) {
  CFS_ASSIGN_OR_RETURN(const Location at, Locate(path));
  return Edit([&](Transaction& transaction) -> Status {
    if (!Stat(path).ok()) CFS_RETURN_IF_ERROR(CreateNode(transaction, at, {}).status());
    CFS_ASSIGN_OR_RETURN(const Attributes file, Stat(path));
    NewVersion version{.parent = file.version, .mtime = transaction.now()};
    version.content.set_map(text);
    version.content.set_data_bytes(text.size());
    return SaveVersion(transaction, file.node, version).status();
  });
}

Status Replica::MakeDirectory(const std::string& path) {
  CFS_ASSIGN_OR_RETURN(const Location at, Locate(path));
  return Edit([&](Transaction& edit) { return CreateNode(edit, at, {.mode = S_IFDIR}).status(); });
}

Status Replica::Link(const std::string& existing, const std::string& path) {
  CFS_ASSIGN_OR_RETURN(const Attributes file, Stat(existing));
  CFS_ASSIGN_OR_RETURN(const Location at, Locate(path));
  return Edit([&](Transaction& edit) { return LinkNode(edit, file.node, at); });
}

Status Replica::Remove(const std::string& path) {
  CFS_ASSIGN_OR_RETURN(const Attributes node, Stat(path));
  return Edit(
      [&](Transaction& edit) { return RemoveName(edit, *Locate(path), S_ISDIR(node.mode)); });
}

Status Replica::Rename(const std::string& from, const std::string& to) {
  CFS_ASSIGN_OR_RETURN(const Location source, Locate(from));
  CFS_ASSIGN_OR_RETURN(const Location target, Locate(to));
  return Edit(
      [&](Transaction& edit) { return RenameName(edit, source, target, RenameMode::kReplace); });
}

Status Replica::Chmod(const std::string& path, uint32_t permissions) {
  CFS_ASSIGN_OR_RETURN(const Attributes node, Stat(path));
  return Edit([&](Transaction& edit) {
    return ChangeAttributes(edit, node.node, {.permissions = permissions});
  });
}

void Replica::Walk(const Moment& at, NodeId directory, const std::string& prefix,
                   std::map<std::string, Attributes>& found) {
  for (std::string after;;) {
    const std::vector<DirectoryEntry> entries = ListEntries(View(at), directory, after, 2).value();
    if (entries.empty()) return;
    after = entries.back().position;
    for (const DirectoryEntry& entry : entries) {
      const std::string path = prefix + entry.name;
      EXPECT_TRUE(found.emplace(path, entry.attributes).second) << path << " is listed twice";
      EXPECT_TRUE(Stat(path, at).value_or(Attributes()).node == entry.attributes.node) << path;
      if (S_ISDIR(entry.attributes.mode)) Walk(at, entry.attributes.node, path + "/", found);
    }
  }
}

std::map<std::string, std::string> Replica::Contents(const Moment& at) {
  std::map<std::string, Attributes> found;
  Walk(at, kRootNode, "", found);
  std::map<std::string, std::string> contents;
  for (const auto& [path, attributes] : found) {
    const NodeView view = ViewNode(View(at), attributes.node).value();
    contents[path] = view.is_directory()    ? "/"
                     : view.head != nullptr ? view.head->content().map()
                                            : "";
  }
  return contents;
}

std::string Replica::Dump(const Moment& at) {
  std::string dump;
  if (!at.is_past()) {
    dump = absl::StrFormat("%d files, %d directories, %d bytes, %d conflicts\n", totals().files(),
                           totals().directories(), totals().live_bytes(), totals().conflicts());
  }
  for (const auto& [path, text] : Contents(at)) {
    const Attributes node = Stat(path, at).value();
    absl::StrAppendFormat(&dump, "%s = %s: %s mode %o links %d times %d %d\n", path, text,
                          node.node.Hex(), node.mode, node.links, node.mtime.seconds,
                          node.ctime.seconds);
  }
  return dump;
}

}  // namespace cipherfs
