#include "storage/cas/mirrored_cas.h"

#include <absl/strings/str_cat.h>

#include <cerrno>
#include <optional>
#include <utility>

#include "storage/base/log.h"
#include "storage/disk/walk.h"

namespace cipherfs {
namespace {

StatusOr<std::unique_ptr<Cas>> OpenRoot(const AnchoredDirectory& parent, std::string_view name,
                                        Random& random) {
  CFS_ASSIGN_OR_RETURN(AnchoredDirectory root,
                       parent.Child(name, AnchoredDirectory::IfMissing::kCreate));
  return Cas::Open(std::move(root), random);
}

bool IsMissing(const Status& status) { return SystemErrorOf(status) == ENOENT; }

// Whether a failure lies with the process or its surroundings, and says nothing of the leaf.
bool IsPassing(const Status& status) {
  const int error = SystemErrorOf(status).value_or(0);
  return error == EMFILE || error == ENFILE || error == ENOMEM || error == ESTALE;
}

}  // namespace

StatusOr<std::unique_ptr<MirroredCas>> MirroredCas::Open(const AnchoredDirectory& parent,
                                                         const Kind& kind, Random& random) {
  const auto open = [&](std::string_view name) {
    return Root{.path = JoinPath(parent.path(), name), .cas = OpenRoot(parent, name, random)};
  };
  std::array<Root, kCopies> roots = {open(kind.directories[0]), open(kind.directories[1])};
  if (!roots[0].cas.ok() && !roots[1].cas.ok()) return roots[0].cas.status();
  return std::unique_ptr<MirroredCas>(new MirroredCas(kind, std::move(roots)));
}

Status MirroredCas::Put(std::string_view bytes) {
  const MutexLock lock(mutex_);
  for (const Root& root : roots_) CFS_RETURN_IF_ERROR(root.Put(bytes));
  return Ok();
}

StatusOr<std::map<Digest, size_t>> MirroredCas::List() {
  std::map<Digest, size_t> copies;
  const auto count = [&](const LeafName& name) {
    if (name.suffix.empty()) ++copies[name.digest];
    return Ok();
  };
  size_t failures = 0;
  for (const Root& root : roots_) {
    Status listed = root.cas.ok() ? (*root.cas)->ForEach(count) : root.cas.status();
    if (listed.ok()) continue;
    if (++failures == kCopies || IsPassing(listed)) return listed;
    LogWarning(MessageOf(Annotate(listed, "going on with the other copy of " + root.path)));
  }
  return copies;
}

Status MirroredCas::Remove(const Digest& digest) {
  const MutexLock lock(mutex_);
  for (const Root& root : roots_) {
    const Status removed =
        root.cas.ok() ? (*root.cas)->Remove({.digest = digest}) : root.cas.status();
    if (SystemErrorOf(removed) != ENOENT) CFS_RETURN_IF_ERROR(removed);
  }
  return Ok();
}

StatusOr<uint64_t> MirroredCas::SizeOf(const Digest& digest) {
  const Root& root = roots_.front();
  CFS_RETURN_IF_ERROR(root.cas.status());
  return (*root.cas)->Inspect({.digest = digest}, false);
}

StatusOr<std::string> MirroredCas::Get(const Digest& digest) {
  StatusOr<std::string> first = roots_[0].Get(digest, kind_.max_bytes);
  if (first.ok()) return first;
  StatusOr<std::string> second = roots_[1].Get(digest, kind_.max_bytes);
  if (second.ok()) return second;
  return NoGoodCopy(digest, first.status(), second.status());
}

void MirroredCas::Heal(const Digest& digest, std::string_view bytes) {
  const MutexLock lock(mutex_);
  for (const Root& root : roots_) {
    if (!root.cas.ok()) continue;  // List has said so, once for all leaves.
    const Status problem = root.Get(digest, kind_.max_bytes).status();
    if (problem.ok()) continue;
    Finding finding{.description = DescribeCopy(root, digest, problem)};
    finding.NoteRepair(root.Put(bytes));
    // A crash between the two copies is ordinary.
    if (!finding.repaired || !IsMissing(problem)) LogWarning(finding.description);
  }
}

void MirroredCas::Verify(const Digest& digest,
                         absl::FunctionRef<Status(std::string_view bytes)> check, bool repair,
                         std::vector<Finding>& findings) {
  const MutexLock lock(mutex_);
  std::optional<std::string> good;
  std::array<Status, kCopies> problems;
  for (size_t i = 0; i < kCopies; ++i) {
    StatusOr<std::string> bytes = roots_[i].Get(digest, kind_.max_bytes);
    problems[i] = bytes.status();
    if (bytes.ok()) good = *std::move(bytes);
  }
  if (!good) {
    findings.push_back({std::string(MessageOf(NoGoodCopy(digest, problems[0], problems[1])))});
    return;
  }
  if (const Status verdict = check(*good); !verdict.ok()) {
    findings.push_back({DescribeRejected(digest, verdict)});
    return;
  }
  for (size_t i = 0; i < kCopies; ++i) {
    if (problems[i].ok()) continue;
    findings.push_back({DescribeCopy(roots_[i], digest, problems[i])});
    if (repair) findings.back().NoteRepair(roots_[i].Put(*good));
  }
}

std::string MirroredCas::DescribeMissing(const Digest& digest) const {
  const Status missing = SystemError(ENOENT, {});
  return std::string(MessageOf(NoGoodCopy(digest, missing, missing)));
}

std::string MirroredCas::DescribeRejected(const Digest& digest, const Status& reason) const {
  return absl::StrCat(ToAbsl(kind_.noun), " ", digest.Hex(), " is ignored: ", reason.message(),
                      " (see ", roots_[0].PathOf(digest), " and ", roots_[1].PathOf(digest), ")");
}

std::string MirroredCas::DescribeCopy(const Root& root, const Digest& digest,
                                      const Status& problem) const {
  const std::string subject = absl::StrCat(ToAbsl(kind_.noun), " ", root.PathOf(digest));
  if (IsMissing(problem)) return subject + " is missing";
  if (FailureOf(problem) == Failure::kDamage) return subject + " is damaged";
  return absl::StrCat(subject, " is unreadable (", problem.message(), ")");
}

Status MirroredCas::NoGoodCopy(const Digest& digest, const Status& first,
                               const Status& second) const {
  if (IsPassing(first)) return first;
  if (IsPassing(second)) return second;
  return Damage(absl::StrCat("no good copy of ", ToAbsl(kind_.noun), " ", digest.Hex(), ": ",
                             DescribeCopy(roots_[0], digest, first), " and ",
                             DescribeCopy(roots_[1], digest, second),
                             "; restore either from a backup"));
}

StatusOr<std::string> MirroredCas::Root::Get(const Digest& digest, size_t max_bytes) const {
  if (!cas.ok()) return cas.status();
  return (*cas)->Get({.digest = digest}, max_bytes);
}

Status MirroredCas::Root::Put(std::string_view bytes) const {
  return cas.ok() ? (*cas)->Put(bytes).status() : cas.status();
}

std::string MirroredCas::Root::PathOf(const Digest& digest) const {
  const LeafName name{.digest = digest};
  return JoinPath(JoinPath(path, name.ShardName()), name.FileName());
}

}  // namespace cipherfs
