// The workload's use of snapshots, restoring, retiring and collecting.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <iterator>

#include "storage/cas/cas.h"
#include "tests/vault/core/workload.h"
#include "vault/check/check.h"
#include "vault/engine.h"
#include "vault/history/restore.h"
#include "vault/history/snapshots.h"
#include "vault/maintenance/collect.h"
#include "vault/maintenance/retire.h"
#include "vault/paths/key.h"

namespace cipherfs {

Status Workload::UseHistory() {
  switch (Below(12)) {
    case 0:
      return TakeSnapshot();
    case 1:
      return DropSnapshot();
    case 2:
      return OpenThePast();
    case 3:
    case 4:
      return RestoreFile();
    case 5:
    case 6:
      return RetireSome();
    case 7:
      return is_collecting_ ? Ok() : CollectAmidWork();
    default:
      return WriteFamiliarBytes();
  }
}

// So that sealing finds a twin, which may be garbage by now.
Status Workload::WriteFamiliarBytes() {
  if (handles_.empty()) return Open();
  const size_t chosen = Below(handles_.size());
  const Handle& handle = handles_[chosen];
  handle.node->data = Noise(large_ && Below(2) == 0 ? 5 * kMiB : 9000, Below(3));
  CFS_RETURN_IF_ERROR(handle.file->Resize(0));
  CFS_RETURN_IF_ERROR(handle.file->Write(0, handle.node->data));
  return Close(chosen);
}

Status Workload::TakeSnapshot() {
  if (snapshots_.size() == 3) return Ok();
  NoteSavingAll();
  const std::string name = std::to_string(random_());
  CFS_ASSIGN_OR_RETURN(const SnapshotInfo made, CreateSnapshot(*vault_, name));
  snapshots_.push_back({name, {.snapshot = made.id}, model_.PastSummary(), model_.Files()});
  return NoteDurable(Ok());
}

Status Workload::DropSnapshot() {
  if (snapshots_.empty()) return Ok();
  std::swap(Pick(snapshots_), snapshots_.back());
  const std::string name = snapshots_.back().name;
  snapshots_.pop_back();
  return DeleteSnapshot(*vault_, name);
}

Status Workload::OpenThePast() {
  CFS_RETURN_IF_ERROR(CheckPastHandles());
  if (past_handles_.size() == 2) past_handles_.erase(past_handles_.begin());
  if (snapshots_.empty()) return Ok();
  const Past& past = Pick(snapshots_);
  if (past.files.empty()) return Ok();
  const Model::Node& file = std::next(past.files.begin(), Below(past.files.size()))->second;
  CFS_ASSIGN_OR_RETURN(auto handle, vault_->OpenFile(file.id, {.at = past.moment}));
  past_handles_.push_back({file.data, std::move(handle)});
  return Ok();
}

Status Workload::CheckPastHandles() {
  for (const PastHandle& handle : past_handles_) {
    CFS_ASSIGN_OR_RETURN(const std::string data, ReadAll(*handle.file));
    EXPECT_TRUE(data == handle.data);
  }
  return Ok();
}

Status Workload::RestoreFile() {
  const Model::Name to = PickName();
  if (snapshots_.empty() || to.node()) return Ok();
  const Past& past = Pick(snapshots_);
  if (past.files.empty()) return Ok();
  const auto& [from, file] = *std::next(past.files.begin(), Below(past.files.size()));
  NoteSavingAll();
  Model::Create(to, file.mode, file.data);
  to.node()->xattrs = file.xattrs;
  NoteState();
  const std::string key = model_.PathOf(to);
  CFS_RETURN_IF_ERROR(NoteDurable(Restore(*vault_, from, {.at = past.moment, .to = key}).status()));
  CFS_ASSIGN_OR_RETURN(const Attributes made, vault_.Stat(key));
  to.node()->id = made.node;
  return Ok();
}

Status Workload::RetireSome() {
  times_.clear();
  return Retire(*vault_, {.keep_last = 1 + (Below(4) / 3), .deleted = Below(4) != 0}).status();
}

// Other work goes on between its steps, of which small passes make many.
Status Workload::CollectAmidWork() {
  const auto work = [&](uint64_t, uint64_t) -> Status {
    for (uint64_t steps = Below(6); steps > 0; --steps) {
      CFS_RETURN_IF_ERROR(Below(2) == 0 ? Step() : UseHistory());
    }
    return Ok();
  };
  is_collecting_ = true;
  const auto collected = Collect(
      *vault_, {.thorough = Below(2) == 0, .units_per_pass = 10 + Below(50), .progress = work});
  is_collecting_ = false;
  CFS_RETURN_IF_ERROR(collected.status());
  EXPECT_EQ(collected->damaged_packs, 0);
  for (const Handle& handle : handles_) {
    CFS_ASSIGN_OR_RETURN(const std::string data, ReadAll(*handle.file));
    EXPECT_TRUE(data == handle.node->data);
  }
  return CheckPastHandles();
}

Status Workload::CheckPast() {
  for (const std::vector<Past>* moments : {&snapshots_, &times_}) {
    for (const Past& past : *moments) {
      CFS_ASSIGN_OR_RETURN(const TreeSummary shown, Summarize(*vault_, past.moment));
      EXPECT_EQ(shown, past.summary) << "snapshot '" << past.name << "'";
    }
  }
  const auto fail = [](const Problem& problem) { return Damage(problem.description); };
  return CheckVault(*vault_, {.report = fail}).status();
}

Status Workload::CheckThatNoGarbageStays() {
  // A recovered version keeps the last closed one, until a writer closes the file again.
  CFS_ASSIGN_OR_RETURN(const TreeSummary entries, Summarize(*vault_));
  for (const auto& [key, description] : entries) {
    CFS_ASSIGN_OR_RETURN(const Attributes attributes, vault_.Stat(key));
    if (!S_ISREG(attributes.mode)) continue;
    CFS_ASSIGN_OR_RETURN(const auto file, vault_->OpenFile(attributes.node, {.write = true}));
    CFS_RETURN_IF_ERROR(file->Resize(attributes.size + 1));
    CFS_RETURN_IF_ERROR(file->Resize(attributes.size));
    CFS_RETURN_IF_ERROR(file->Close());
  }
  CFS_ASSIGN_OR_RETURN(const TreeSummary before, Summarize(*vault_));
  CFS_ASSIGN_OR_RETURN(const std::vector<SnapshotInfo> snapshots, ListSnapshots(*vault_));
  for (const SnapshotInfo& one : snapshots) CFS_RETURN_IF_ERROR(DeleteSnapshot(*vault_, one.name));
  CFS_RETURN_IF_ERROR(Retire(*vault_, {.keep_last = 1, .deleted = true}).status());
  CFS_RETURN_IF_ERROR(Collect(*vault_, {.thorough = true}).status());

  CFS_ASSIGN_OR_RETURN(const SpaceUse space, MeasureSpace(*vault_));
  EXPECT_EQ(space.history_bytes + space.reclaimable_bytes, 0);
  Cas& packs = vault_->engine().packs();
  uint64_t on_disk = 0;
  CFS_RETURN_IF_ERROR(packs.ForEach([&](const LeafName& name) {
    on_disk += packs.Inspect(name, false).value();
    return Ok();
  }));
  EXPECT_EQ(on_disk, vault_->GetStatus()->stored_bytes);
  CFS_ASSIGN_OR_RETURN(const TreeSummary after, Summarize(*vault_));
  EXPECT_EQ(after, before);
  return Ok();
}

}  // namespace cipherfs
