#include "storage/cas/staging.h"

#include <absl/strings/str_cat.h>

#include <array>
#include <cerrno>
#include <utility>
#include <vector>

namespace cipherfs {
namespace {

constexpr std::string_view kMarkPrefix = ".writer-";
constexpr size_t kIdBytes = 8;

std::string MarkName(const std::string& id) { return std::string(kMarkPrefix) + id; }
std::string TemporaryPrefix(const std::string& id) { return absl::StrCat(".staged-", id, "-"); }

Status SweepShard(const AnchoredDirectory& root, const std::string& shard_name,
                  const std::string& prefix) {
  CFS_ASSIGN_OR_RETURN(const AnchoredDirectory shard,
                       root.Child(shard_name, AnchoredDirectory::IfMissing::kFail));
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string> names, shard.List());
  bool removed = false;
  for (const std::string& name : names) {
    if (!name.starts_with(prefix)) continue;
    CFS_RETURN_IF_ERROR(shard.Remove(name));
    removed = true;
  }
  return removed ? shard.Sync() : Ok();
}

Status SweepWriter(const AnchoredDirectory& root, const std::string& id) {
  const StatusOr<File> mark = root.OpenFile(MarkName(id));
  if (SystemErrorOf(mark.status()) == ENOENT) return Ok();
  CFS_RETURN_IF_ERROR(mark.status());
  if (SystemErrorOf(mark->TryLock()) == EWOULDBLOCK) return Ok();

  CFS_ASSIGN_OR_RETURN(const std::vector<std::string> names, root.List());
  Status status;
  for (const std::string& name : names) {
    if (IsShardName(name)) status.Update(SweepShard(root, name, TemporaryPrefix(id)));
  }
  CFS_RETURN_IF_ERROR(status);
  return root.Remove(MarkName(id));
}

}  // namespace

StatusOr<std::shared_ptr<WriterMark>> WriterMark::Create(const AnchoredDirectory& root,
                                                         Random& random) {
  std::array<char, kIdBytes> bytes{};
  random.Fill(bytes);
  std::string id = ToHex(View(bytes));
  CFS_ASSIGN_OR_RETURN(File lock, root.CreateFile(MarkName(id)));
  // Without the lock, the worst outcome is a publish that fails because its file was swept.
  lock.TryLock().IgnoreError();
  return std::make_shared<WriterMark>(root, std::move(id), std::move(lock));
}

Status WriterMark::SweepAbandoned(const AnchoredDirectory& root) {
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string> names, root.List());
  Status status;
  for (const std::string& name : names) {
    if (name.starts_with(kMarkPrefix)) {
      status.Update(SweepWriter(root, name.substr(kMarkPrefix.size())));
    }
  }
  return status;
}

WriterMark::WriterMark(AnchoredDirectory root, std::string id, File lock)
    : root_(std::move(root)), id_(std::move(id)), lock_(std::move(lock)) {}

WriterMark::~WriterMark() {
  // A mark that stays costs the next open a sweep and nothing else.
  if (!keep_) root_.Remove(MarkName(id_)).IgnoreError();
}

std::string WriterMark::NewTemporaryName() {
  return absl::StrCat(TemporaryPrefix(id_), next_number_++);
}

void WriterMark::Discard(const AnchoredDirectory& shard, const std::string& temporary_name) {
  if (!shard.Remove(temporary_name).ok() || !shard.Sync().ok()) KeepForSweep();
}

StagedLeaf& StagedLeaf::operator=(StagedLeaf&& other) noexcept {
  if (this == &other) return *this;
  Discard();
  mark_ = std::move(other.mark_);
  name_ = std::move(other.name_);
  size_ = other.size_;
  shard_ = std::move(other.shard_);
  temporary_name_ = std::move(other.temporary_name_);
  file_ = std::move(other.file_);
  return *this;
}

void StagedLeaf::Discard() {
  if (mark_) mark_->Discard(shard_, temporary_name_);
  mark_.reset();
}

}  // namespace cipherfs
