#include "tests/vault/core/workload.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

namespace cipherfs {
namespace {

constexpr size_t kMaxHandles = 4;

Status Expect(int error, const Status& actual) {
  if (!actual.ok() && !PosixErrorOf(actual)) return actual;
  EXPECT_EQ(PosixErrorOf(actual).value_or(0), error);
  return Ok();
}

StatusOr<uint64_t> SeekOrEnd(FileHandle& file, uint64_t offset, bool data) {
  StatusOr<uint64_t> found = file.Seek(offset, data);
  if (PosixErrorOf(found.status()) == ENXIO) return file.size();
  return found;
}

void Overwrite(std::string& data, uint64_t offset, std::string_view bytes) {
  data.resize(std::max<size_t>(data.size(), offset + bytes.size()));
  data.replace(offset, bytes.size(), bytes);
}

}  // namespace

Workload::Workload(SimulatedVault& vault, uint64_t seed, bool large)
    : vault_(vault), random_(seed), large_(large), states_{model_.Summary(true)} {}

Model::NodePtr Workload::PickNode(uint32_t type) {
  std::vector<Model::NodePtr> nodes = model_.Nodes(type);
  return nodes.empty() ? nullptr : Pick(nodes);
}

Model::Name Workload::PickName() {
  static const std::array<std::string, 5> kNames = {"a", "a.b", "b", "\xff\n",
                                                    std::string(255, 'z')};
  return {PickNode(S_IFDIR), kNames.at(Below(kNames.size()))};
}

// Favours the edges of frames, prefetch chunks and units.
uint64_t Workload::PickOffset() {
  constexpr std::array<uint64_t, 5> kEdges = {0, 4 * kKiB, 16 * kKiB, 512 * kKiB, 16 * kMiB};
  const uint64_t edge = kEdges.at(Below(large_ ? 5 : 3)) * (1 + Below(2));
  return Below(3) == 0 ? Below(edge + 50'000) : edge + Below(3) - (edge > 0 ? 1 : 0);
}

size_t Workload::PickSize() {
  if (large_ && Below(4) == 0) return 1 + Below(18 * kMiB);
  return 1 + (Below(2) == 0 ? Below(100) : Below(40'000));
}

void Workload::NoteState() { states_.push_back(model_.Summary(true)); }

Status Workload::NoteDurable(const Status& synced) {
  if (synced.ok()) states_.erase(states_.begin(), states_.end() - 1);
  return synced;
}

Status Workload::Step() {
  const uint64_t choice = Below(125);
  if (choice >= 100) return UseHistory();
  if (choice < 14) return Create();
  if (choice < 17) return Link();
  if (choice < 24) return Remove();
  if (choice < 33) return Rename();
  if (choice < 37) return ChangeAttributes();
  if (choice < 39) return NoteDurable(vault_->Sync());
  if (choice < 41) return PassTime();
  if (choice < 43) return is_collecting_ ? Ok() : Reopen();
  if (choice < 52 || handles_.empty()) return Open();
  if (choice < 58) return Close(Below(handles_.size()));
  Handle& handle = Pick(handles_);
  if (choice < 66) {
    handle.node->Save();
    NoteState();
    return NoteDurable(handle.file->Sync());
  }
  return choice < 90 ? ChangeContent(handle) : CheckContent(handle);
}

Status Workload::Create() {
  constexpr std::array<uint32_t, 7> kModes = {S_IFREG | 0644, S_IFREG | 0600, S_IFREG | 04755,
                                              S_IFDIR | 0755, S_IFDIR | 0700, S_IFLNK | 0777,
                                              S_IFIFO | 0640};
  const Model::Name at = PickName();
  const uint32_t mode = kModes.at(Below(kModes.size()));
  const std::string target = S_ISLNK(mode) ? "../" + at.name : "";
  const int error = Model::Create(at, mode, target);
  NoteState();
  const auto made =
      vault_->Create(at.location(), {.mode = mode, .umask = 0, .link_target = target});
  if (made.ok()) at.node()->id = made->node;
  return Expect(error, made.status());
}

Status Workload::Link() {
  const Model::NodePtr node = PickNode(S_IFREG);
  if (!node) return Ok();
  const Model::Name at = PickName();
  const int error = Model::Link(node, at);
  NoteState();
  return Expect(error, vault_->Link(node->id, at.location()).status());
}

Status Workload::Remove() {
  const Model::Name at = PickName();
  const bool directory = Below(3) == 0;
  if (!directory && at.node()) at.node()->Save();
  const int error = Model::Remove(at, directory);
  NoteState();
  return Expect(error,
                directory ? vault_->RemoveDirectory(at.location()) : vault_->Unlink(at.location()));
}

Status Workload::Rename() {
  const Model::Name from = PickName();
  const Model::Name to = PickName();
  const auto mode = static_cast<RenameMode>(Below(3));
  const int error = Model::Rename(from, to, mode);
  NoteState();
  return Expect(error, vault_->Rename(from.location(), to.location(), mode));
}

Status Workload::ChangeAttributes() {
  const Model::NodePtr node = PickNode(Below(2) == 0 ? S_IFREG : S_IFDIR);
  if (!node) return Ok();
  const std::string name = "user." + std::to_string(Below(3));
  const uint64_t choice = Below(3);
  if (choice == 0) {
    const auto permissions = static_cast<uint32_t>(Below(02000));
    node->mode = (node->mode & S_IFMT) | permissions;
    NoteState();
    return vault_->SetAttributes(node->id, {.permissions = permissions});
  }
  if (choice == 1) {
    node->xattrs[name] = Noise(Below(300), random_());
    NoteState();
    return vault_->SetXattr(node->id, name, node->xattrs[name]);
  }
  const int error = node->xattrs.erase(name) > 0 ? 0 : ENODATA;
  NoteState();
  return Expect(error, vault_->RemoveXattr(node->id, name));
}

Status Workload::Open() {
  const Model::NodePtr node = PickNode(S_IFREG);
  if (!node || handles_.size() == kMaxHandles) return Ok();
  CFS_ASSIGN_OR_RETURN(auto file, vault_->OpenFile(node->id, {.write = true}));
  ++node->writers;
  handles_.push_back({node, std::move(file)});
  return Ok();
}

Status Workload::Close(size_t handle) {
  const Handle closed = std::move(handles_[handle]);
  handles_.erase(handles_.begin() + static_cast<ptrdiff_t>(handle));
  if (--closed.node->writers == 0) closed.node->Save();
  NoteState();
  return closed.file->Close();
}

Status Workload::CloseHandles() {
  CFS_RETURN_IF_ERROR(CheckPastHandles());
  past_handles_.clear();
  while (!handles_.empty()) CFS_RETURN_IF_ERROR(Close(0));
  return Ok();
}

Status Workload::ChangeContent(Handle& handle) {
  std::string& data = handle.node->data;
  const uint64_t offset = Below(4) == 0 && data.size() < 34 * kMiB ? data.size() : PickOffset();
  const size_t size = PickSize();
  switch (Below(8)) {
    case 0:
      data.resize(offset);
      return handle.file->Resize(offset);
    case 1: {
      const bool keep_size = Below(2) == 0;
      const size_t old_size = data.size();
      Overwrite(data, offset, std::string(size, '\0'));
      if (keep_size) data.resize(old_size);
      return handle.file->Allocate(offset, size, true, keep_size);
    }
    case 2: {
      const Handle& source = Pick(handles_);
      const uint64_t from = Below(source.node->data.size() + 1);
      const std::string bytes = source.node->data.substr(from, size);
      if (!bytes.empty()) Overwrite(data, offset, bytes);
      CFS_ASSIGN_OR_RETURN(const uint64_t copied,
                           handle.file->CopyFrom(*source.file, from, offset, size));
      EXPECT_EQ(copied, bytes.size());
      return Ok();
    }
    case 3:
      // Enough extents, in time, for a map of several pages.
      for (int i = 0; i < 150; ++i) {
        const uint64_t at = offset + Below(30'000);
        const std::string_view bytes = Noise(1 + Below(20), random_());
        Overwrite(data, at, bytes);
        CFS_RETURN_IF_ERROR(handle.file->Write(at, bytes));
      }
      return Ok();
    default:
      const std::string_view bytes = Noise(size, random_());
      Overwrite(data, offset, bytes);
      return handle.file->Write(offset, bytes);
  }
}

Status Workload::CheckContent(Handle& handle) {
  const std::string_view data = handle.node->data;
  const uint64_t offset = PickOffset();
  std::string bytes(PickSize(), '?');
  CFS_ASSIGN_OR_RETURN(const size_t size, handle.file->Read(offset, bytes));
  EXPECT_TRUE(bytes.substr(0, size) == data.substr(std::min(offset, data.size()), bytes.size()))
      << bytes.size() << " bytes at " << offset;

  // Holes hold only zeros, and what is left is what the attributes count.
  uint64_t data_bytes = 0;
  for (uint64_t at = 0; at < data.size();) {
    CFS_ASSIGN_OR_RETURN(const uint64_t begin, SeekOrEnd(*handle.file, at, true));
    EXPECT_EQ(data.substr(at, begin - at).find_first_not_of('\0'), std::string_view::npos);
    CFS_ASSIGN_OR_RETURN(at, SeekOrEnd(*handle.file, begin, false));
    data_bytes += at - begin;
  }
  CFS_ASSIGN_OR_RETURN(const Attributes attributes, vault_->GetAttributes(handle.node->id));
  EXPECT_EQ(attributes.size, data.size());
  EXPECT_EQ(attributes.links, handle.node->links);
  EXPECT_EQ(attributes.allocated_bytes, data_bytes);
  return Ok();
}

Status Workload::Reopen() {
  CFS_RETURN_IF_ERROR(CloseHandles());
  CFS_RETURN_IF_ERROR(NoteDurable(vault_.Close()));
  times_.push_back({.moment = {.time = vault_.clock().Now()}, .summary = model_.PastSummary()});
  vault_.clock().AdvanceSeconds(1);
  return vault_.Open();
}

// Open files are saved one by one, in the order of their ids.
void Workload::NoteSavingAll() {
  std::ranges::sort(handles_, {}, [](const Handle& handle) { return handle.node->id; });
  for (const Handle& handle : handles_) {
    handle.node->Save();
    NoteState();
  }
}

Status Workload::PassTime() {
  CFS_RETURN_IF_ERROR(NoteDurable(vault_->Sync()));
  NoteSavingAll();
  vault_.clock().AdvanceSeconds(30);
  return vault_->Maintain();
}

}  // namespace cipherfs
