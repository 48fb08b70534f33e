#include "storage/cas/cas.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "storage/base/log.h"
#include "storage/cas/leaf_cache.h"

namespace cipherfs {
namespace {

using IfMissing = AnchoredDirectory::IfMissing;

constexpr uint64_t kHashBufferBytes = 256 * kKiB;

bool IsAbsent(const Status& status) { return SystemErrorOf(status) == ENOENT; }
bool IsAbsentOrWrong(const Status& status) {
  return IsAbsent(status) || FailureOf(status) == Failure::kDamage;
}

Status Mismatch(const File& file) {
  return Damage(absl::StrCat(file.path(), " does not have the hash that names it"));
}

StatusOr<Digest> HashFile(const File& file, uint64_t expected_size) {
  Sha256 hash;
  std::string buffer(std::min(expected_size + 1, kHashBufferBytes), '\0');
  for (uint64_t offset = 0;; offset += buffer.size()) {
    CFS_ASSIGN_OR_RETURN(const size_t count, file.ReadAt(offset, buffer));
    hash.Update({buffer.data(), count});
    if (count < buffer.size()) return hash.Finish();
  }
}

Status StatusOfResult(const Status& status) { return status; }
template <class T>
Status StatusOfResult(const StatusOr<T>& result) {
  return result.status();
}

}  // namespace

template <class Body>
auto Cas::Transaction(const LeafName& name, Body body) -> decltype(body()) {
  CFS_RETURN_IF_ERROR(name.Validate());
  auto result = body();
  if (result.ok()) return result;
  cache_->Forget(name);
  return CountIfUnanchored(StatusOfResult(result));
}

StatusOr<std::unique_ptr<Cas>> Cas::Open(AnchoredDirectory root, Random& random) {
  // Leftovers only waste space, which is no reason to refuse a read-only or failing disk.
  const Status swept = WriterMark::SweepAbandoned(root);
  CFS_RETURN_IF_ERROR(root.Verify());
  if (!swept.ok()) LogWarning(absl::StrCat("temporary files remain: ", swept.message()));
  return std::unique_ptr<Cas>(new Cas(std::move(root), random));
}

Cas::Cas(AnchoredDirectory root, Random& random)
    : root_(std::move(root)),
      random_(random),
      cache_(std::make_unique<LeafCache>(kMaxVerifiedLeaves, kMaxOpenLeaves)) {}

Cas::~Cas() = default;

StatusOr<Digest> Cas::Put(std::string_view bytes, std::string_view suffix) {
  const LeafName name{.digest = Sha256::Of(bytes), .suffix = std::string(suffix)};
  CFS_ASSIGN_OR_RETURN(const bool present, Transaction(name, [&]() -> StatusOr<bool> {
                         const StatusOr<AnchoredDirectory> shard = OpenShard(name);
                         if (IsAbsent(shard.status())) return false;
                         CFS_RETURN_IF_ERROR(shard.status());
                         return Converge(*shard, name);
                       }));
  if (!present) {
    CFS_ASSIGN_OR_RETURN(StagedLeaf staged, Stage(name, bytes.size()));
    CFS_RETURN_IF_ERROR(Publish(std::move(staged), bytes));
  }
  return name.digest;
}

StatusOr<StagedLeaf> Cas::Stage(const LeafName& name, uint64_t size) {
  return Transaction(name, [&]() -> StatusOr<StagedLeaf> {
    CFS_ASSIGN_OR_RETURN(std::shared_ptr<WriterMark> mark, Mark());
    StagedLeaf staged;
    staged.name_ = name;
    staged.size_ = size;
    staged.temporary_name_ = mark->NewTemporaryName();
    CFS_ASSIGN_OR_RETURN(staged.shard_, OpenDurableShard(name));
    CFS_ASSIGN_OR_RETURN(staged.file_, staged.shard_.CreateFile(staged.temporary_name_));
    staged.mark_ = std::move(mark);
    CFS_RETURN_IF_ERROR(staged.file_.Allocate(size));
    return staged;
  });
}

Status Cas::Publish(StagedLeaf staged, std::string_view bytes) {
  if (!staged.mark_ || bytes.size() != staged.size_) {
    return Fail(Failure::kBadInput,
                "a leaf must be staged with the size that it is published with");
  }
  Status status = Transaction(staged.name_, [&]() -> Status {
    CFS_RETURN_IF_ERROR(staged.file_.WriteWhole(bytes));
    CFS_RETURN_IF_ERROR(staged.file_.SyncData());
    return Install(staged);
  });
  staged.Discard();
  return status;
}

StatusOr<std::string> Cas::Get(const LeafName& name, size_t max_bytes) {
  return Transaction(name, [&]() -> StatusOr<std::string> {
    CFS_ASSIGN_OR_RETURN(const AnchoredDirectory shard, OpenShard(name));
    CFS_ASSIGN_OR_RETURN(const Leaf leaf, OpenIn(shard, name));
    CFS_ASSIGN_OR_RETURN(std::string bytes, ReadWholeFile(leaf.file, max_bytes));
    if (Sha256::Of(bytes) != name.digest) return Mismatch(leaf.file);
    CFS_RETURN_IF_ERROR(Commit(shard, name, leaf.info));
    return bytes;
  });
}

Status Cas::GetInto(const LeafName& name, MutableBytes out) {
  return Transaction(name, [&]() -> Status {
    CFS_ASSIGN_OR_RETURN(const AnchoredDirectory shard, OpenShard(name));
    CFS_ASSIGN_OR_RETURN(const Leaf leaf, OpenIn(shard, name));
    CFS_ASSIGN_OR_RETURN(const size_t size, leaf.file.ReadWhole(out));
    if (size != out.size() || Sha256::Of(View(out)) != name.digest) return Mismatch(leaf.file);
    return shard.Verify();
  });
}

StatusOr<uint64_t> Cas::Inspect(const LeafName& name, bool hash) {
  cache_->Forget(name);
  return Transaction(name, [&]() -> StatusOr<uint64_t> {
    CFS_ASSIGN_OR_RETURN(const AnchoredDirectory shard, OpenShard(name));
    CFS_ASSIGN_OR_RETURN(const Leaf leaf, hash ? OpenVerified(shard, name) : OpenIn(shard, name));
    CFS_RETURN_IF_ERROR(shard.Verify());
    return leaf.info.size;
  });
}

StatusOr<std::shared_ptr<const File>> Cas::OpenLeaf(const LeafName& name) {
  if (std::shared_ptr<const File> file = cache_->FindOpen(name)) return file;
  return Transaction(name, [&]() -> StatusOr<std::shared_ptr<const File>> {
    const uint64_t generation = cache_->generation();
    CFS_ASSIGN_OR_RETURN(const AnchoredDirectory shard, OpenShard(name));
    CFS_ASSIGN_OR_RETURN(Leaf leaf, OpenIn(shard, name));
    CFS_RETURN_IF_ERROR(shard.Verify());
    auto file = std::make_shared<const File>(std::move(leaf.file));
    cache_->AddOpen(name, leaf.info, file, generation);
    return file;
  });
}

Status Cas::Remove(const LeafName& name) {
  return Transaction(name, [&]() -> Status {
    CFS_ASSIGN_OR_RETURN(const AnchoredDirectory shard, OpenShard(name));
    CFS_RETURN_IF_ERROR(shard.Remove(name.FileName()));
    cache_->Forget(name);
    CFS_RETURN_IF_ERROR(shard.Sync());
    return shard.Verify();
  });
}

Status Cas::MoveOut(const LeafName& name, const AnchoredDirectory& to, std::string_view new_name) {
  return Transaction(name, [&]() -> Status {
    CFS_ASSIGN_OR_RETURN(const AnchoredDirectory shard, OpenShard(name));
    CFS_RETURN_IF_ERROR(shard.Verify());
    CFS_RETURN_IF_ERROR(shard.Move(name.FileName(), to, new_name));
    cache_->Forget(name);
    return to.Sync();
  });
}

Status Cas::MoveIn(const AnchoredDirectory& from, std::string_view old_name, const LeafName& name) {
  return Transaction(name, [&]() -> Status {
    CFS_ASSIGN_OR_RETURN(const AnchoredDirectory shard, OpenDurableShard(name));
    CFS_RETURN_IF_ERROR(shard.Verify());
    CFS_RETURN_IF_ERROR(from.Move(old_name, shard, name.FileName()));
    cache_->Forget(name);
    return shard.Sync();
  });
}

Status Cas::ForEach(const std::function<Status(const LeafName&)>& visit) {
  return ForEachIn({}, [&](const AnchoredDirectory&, const LeafName& name) { return visit(name); });
}

Status Cas::ForEachWithSize(std::string_view shard,
                            const std::function<Status(const LeafName&, uint64_t size)>& visit) {
  return ForEachIn(shard, [&](const AnchoredDirectory& directory, const LeafName& name) {
    const StatusOr<FileInfo> info = directory.Info(name.FileName());
    if (!info.ok()) return IsAbsent(info.status()) ? Ok() : info.status();
    return info->kind == FileInfo::Kind::kRegular ? visit(name, info->size) : Ok();
  });
}

Status Cas::ForEachIn(
    std::string_view shards,
    const std::function<Status(const AnchoredDirectory& shard, const LeafName&)>& visit) {
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string> shard_names, root_.List());
  for (const std::string& shard_name : shard_names) {
    if (!IsShardName(shard_name) || !shard_name.starts_with(shards)) continue;
    const StatusOr<AnchoredDirectory> shard = root_.Child(shard_name, IfMissing::kFail);
    CFS_RETURN_IF_ERROR(CountIfUnanchored(shard.status()));
    CFS_ASSIGN_OR_RETURN(const std::vector<std::string> file_names, shard->List());
    CFS_RETURN_IF_ERROR(CountIfUnanchored(shard->Verify()));
    for (const std::string& file_name : file_names) {
      const std::optional<LeafName> name = LeafName::Parse(shard_name, file_name);
      if (name) CFS_RETURN_IF_ERROR(visit(*shard, *name));
    }
  }
  return CountIfUnanchored(root_.Verify());
}

CasCounters Cas::counters() const {
  return {.anchoring_failures = anchoring_failures_,
          .converged_writers = converged_writers_,
          .cache_invalidations = cache_->invalidations()};
}

Status Cas::CountIfUnanchored(Status status) {
  const int error = SystemErrorOf(status).value_or(0);
  if (error == ENOTDIR || error == ESTALE || error == ELOOP) ++anchoring_failures_;
  return status;
}

StatusOr<AnchoredDirectory> Cas::OpenShard(const LeafName& name) const {
  return root_.Child(name.ShardName(), IfMissing::kFail);
}

// A shard that exists may come from a writer that has yet to sync the root, or died before it did.
StatusOr<AnchoredDirectory> Cas::OpenDurableShard(const LeafName& name) {
  const size_t number = static_cast<unsigned char>(name.digest.bytes[0]);
  StatusOr<AnchoredDirectory> shard = OpenShard(name);
  bool marked = false;
  {
    const MutexLock lock(mutex_);
    if (shard.ok() && durable_shards_[number]) return shard;
    durable_shards_[number] = false;
    marked = mark_ != nullptr;
  }
  if (shard.ok()) {
    CFS_RETURN_IF_ERROR(root_.Sync());
  } else if (IsAbsent(shard.status())) {
    shard = root_.Child(name.ShardName(), IfMissing::kCreate);
  }
  const MutexLock lock(mutex_);
  if (shard.ok() && marked) durable_shards_[number] = true;
  return shard;
}

StatusOr<std::shared_ptr<WriterMark>> Cas::Mark() {
  const MutexLock lock(mutex_);
  if (!mark_) {
    CFS_ASSIGN_OR_RETURN(mark_, WriterMark::Create(root_, random_));
  }
  return mark_;
}

StatusOr<Cas::Leaf> Cas::OpenIn(const AnchoredDirectory& shard, const LeafName& name) {
  CFS_ASSIGN_OR_RETURN(File file, shard.OpenFile(name.FileName()));
  CFS_ASSIGN_OR_RETURN(const FileInfo info, file.Info());
  return Leaf{.file = std::move(file), .info = info};
}

StatusOr<Cas::Leaf> Cas::OpenVerified(const AnchoredDirectory& shard, const LeafName& name) {
  CFS_ASSIGN_OR_RETURN(Leaf leaf, OpenIn(shard, name));
  if (!cache_->IsVerified(name, leaf.info)) {
    CFS_ASSIGN_OR_RETURN(const Digest digest, HashFile(leaf.file, leaf.info.size));
    if (digest != name.digest) return Mismatch(leaf.file);
  }
  return leaf;
}

// Completes a write with the leaf that is already there. Returns false if there is no right one.
StatusOr<bool> Cas::Converge(const AnchoredDirectory& shard, const LeafName& name) {
  const StatusOr<Leaf> leaf = OpenVerified(shard, name);
  // A leaf on a bad sector is as wrong as one with other bytes, and replacing it is the repair.
  if (IsAbsentOrWrong(leaf.status()) || SystemErrorOf(leaf.status()) == EIO) return false;
  CFS_RETURN_IF_ERROR(leaf.status());
  // Whoever put it there may not have made it durable.
  CFS_RETURN_IF_ERROR(leaf->file.SyncData());
  CFS_RETURN_IF_ERROR(shard.Sync());
  CFS_RETURN_IF_ERROR(OpenDurableShard(name).status());
  CFS_RETURN_IF_ERROR(Commit(shard, name, leaf->info));
  ++converged_writers_;
  return true;
}

// Gives a written and synced temporary file its name.
Status Cas::Install(StagedLeaf& staged) {
  const AnchoredDirectory& shard = staged.shard_;
  const std::string file_name = staged.name_.FileName();
  Status renamed = shard.Rename(staged.temporary_name_, file_name, Disk::IfExists::kFail);
  if (SystemErrorOf(renamed) == EEXIST) {
    CFS_ASSIGN_OR_RETURN(const bool converged, Converge(shard, staged.name_));
    if (converged) return Ok();
    renamed = shard.Rename(staged.temporary_name_, file_name, Disk::IfExists::kReplace);
    cache_->Forget(staged.name_);
  }
  CFS_RETURN_IF_ERROR(renamed);

  const std::shared_ptr<WriterMark> mark = std::move(staged.mark_);
  if (Status synced = shard.Sync(); !synced.ok()) {
    mark->KeepForSweep();
    return synced;
  }
  CFS_ASSIGN_OR_RETURN(const FileInfo written, staged.file_.Info());
  CFS_ASSIGN_OR_RETURN(const FileInfo named, shard.Info(file_name));
  if (named.IsSameFile(written)) return Commit(shard, staged.name_, written);
  // Something took the name meanwhile, which is fine only if it was an equal writer.
  CFS_ASSIGN_OR_RETURN(const bool converged, Converge(shard, staged.name_));
  if (converged) return Ok();
  return SystemError(ESTALE, absl::StrCat(shard.path(), "/", file_name, " was replaced"));
}

Status Cas::Commit(const AnchoredDirectory& shard, const LeafName& name, const FileInfo& info) {
  CFS_RETURN_IF_ERROR(shard.Verify());
  cache_->AddVerified(name, info);
  return Ok();
}

}  // namespace cipherfs
