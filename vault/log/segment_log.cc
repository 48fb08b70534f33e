#include "vault/log/segment_log.h"

#include <algorithm>

#include "storage/base/log.h"
#include "storage/cas/mirrored_cas.h"
#include "vault/log/applied_segments.h"
#include "vault/members/not_yet.h"
#include "vault/members/roster.h"

namespace cipherfs {
namespace {

// S | digest -> header, for each applied segment. Rows are only ever added.
constexpr std::string_view kRowPrefix = "S";

constexpr MirroredCas::Kind kSegments{
    .directories = {"segments", "segments.copy"}, .noun = "segment", .max_bytes = kMaxSegmentBytes};

Status ReadRows(const Index& index,
                absl::FunctionRef<void(const Digest&, const SegmentHeader&)> visit) {
  bool well_formed = true;
  CFS_RETURN_IF_ERROR(
      index.Scan(kRowPrefix, kRowPrefix, [&](std::string_view key, std::string_view value) {
        const std::optional<Digest> digest = Digest::From(key.substr(kRowPrefix.size()));
        const StatusOr<SegmentHeader> header = SegmentHeader::Decode(value);
        well_formed = digest && header.ok();
        if (digest && header.ok()) visit(*digest, *header);
        return well_formed;
      }));
  return well_formed ? Ok() : Damage("the index holds a malformed row about a segment");
}

}  // namespace

StatusOr<std::unique_ptr<SegmentLog>> SegmentLog::Open(const UnlockedVault& vault, Index& index,
                                                       LogId log) {
  CFS_ASSIGN_OR_RETURN(
      std::unique_ptr<MirroredCas> leaves,
      MirroredCas::Open(vault.directory(), kSegments, *vault.environment().random));
  std::unique_ptr<SegmentLog> segments(new SegmentLog(vault, index, log, std::move(leaves)));
  CFS_RETURN_IF_ERROR(segments->Reload());
  return segments;
}

Status SegmentLog::Reload() {
  auto applied = std::make_unique<AppliedSegments>();
  CFS_RETURN_IF_ERROR(ReadRows(index_, [&](const Digest& digest, const SegmentHeader& header) {
    applied->Add(digest, header);
  }));
  const MutexLock lock(mutex_);
  applied_ = std::move(applied);
  damage_.clear();
  return Ok();
}

Status SegmentLog::ForEachHeader(
    absl::FunctionRef<void(const Digest&, const SegmentHeader&)> visit) const {
  return ReadRows(index_, visit);
}

Status SegmentLog::Remove(const Digest& digest) { return leaves_->Remove(digest); }

SegmentLog::SegmentLog(const UnlockedVault& vault, Index& index, LogId log,
                       std::unique_ptr<MirroredCas> leaves)
    : vault_(vault), index_(index), log_(log), leaves_(std::move(leaves)) {}

SegmentLog::~SegmentLog() = default;

Status SegmentLog::CatchUp(
    const std::function<Status(const SegmentHeader&, std::string_view payload)>& apply) {
  CFS_ASSIGN_OR_RETURN(const auto stored, leaves_->List());
  DamageReport found;
  CFS_ASSIGN_OR_RETURN(const std::vector<Digest> pending, FindUnapplied(stored, found));
  for (const Digest& digest : pending) {
    CFS_ASSIGN_OR_RETURN(const std::optional<Segment> segment, Load(digest, found));
    if (!segment) continue;
    auto [key, value] = Note(digest, segment->header);
    index_.Put(key, value);
    CFS_RETURN_IF_ERROR(apply(segment->header, segment->payload));
  }
  for (const Digest& digest : KnownSegments()) {
    if (stored.contains(digest)) continue;
    found[digest] = leaves_->DescribeMissing(digest);
    NoteLost(digest);
  }
  {
    const MutexLock lock(mutex_);
    damage_ = std::move(found);
  }
  for (const std::string& description : damage()) LogWarning(description);
  return Ok();
}

Status SegmentLog::CheckMayWrite() const {
  const std::shared_ptr<const Membership> membership = vault_.membership();
  CFS_RETURN_IF_ERROR(membership->RequireRole(Role::kWriter, "write"));
  const MutexLock lock(mutex_);
  // Once it has written, neither a lost segment nor a second grant holds it back.
  if (applied_->HasAnyBy(membership->own_grants())) return Ok();
  // What a revoked approver had may be past its cut.
  const Member& own = *membership->own();
  if (membership->IsRevoked(own.approved_by) || applied_->Unmet(own.frontier).empty()) return Ok();
  return NotYet(Fail(Failure::kNotPermitted,
                     "this device cannot write before it has what the vault held when it was "
                     "approved; run 'cipherfs sync'"));
}

StatusOr<SegmentLog::Sealed> SegmentLog::Seal(std::string_view payload,
                                              std::vector<Digest> abandoned) {
  CFS_ASSIGN_OR_RETURN(const std::shared_ptr<const Membership> membership,
                       vault_.roster().ShareEpochKeys());
  // A device that learns of its revocation must still keep what it had taken on.
  const bool is_revoked = membership->is_revoked();
  if (!is_revoked) CFS_RETURN_IF_ERROR(membership->RequireRole(Role::kWriter, "write"));
  const EpochKeys& epochs = membership->epochs();
  Sealed sealed{.header = {.grant = membership->own()->grant,
                           .epoch = is_revoked ? epochs.any_epoch() : *epochs.sealing_epoch(),
                           .log = log_,
                           .vault_id = membership->vault_id(),
                           .abandoned = std::move(abandoned)}};
  SegmentHeader& header = sealed.header;
  {
    const MutexLock lock(mutex_);
    header.sequence = next_sequence_;
    header.previous = previous_;
    header.frontier = applied_->Tips();
    header.depth = applied_->NextDepth();
  }
  CFS_ASSIGN_OR_RETURN(sealed.bytes,
                       SealSegment(header, payload, *epochs.KeyOf(header.epoch),
                                   vault_.identity().signing, *vault_.environment().random));
  sealed.digest = Sha256::Of(sealed.bytes);
  return sealed;
}

Status SegmentLog::Store(const Sealed& segment) {
  CFS_RETURN_IF_ERROR(leaves_->Put(segment.bytes));
  NoteStored(segment.digest);
  return Ok();
}

SegmentLog::Rows SegmentLog::NoteApplied(const Sealed& segment) {
  {
    const MutexLock lock(mutex_);
    next_sequence_ = segment.header.sequence + 1;
    previous_ = segment.digest;
  }
  return {Note(segment.digest, segment.header)};
}

StatusOr<SegmentLog::Fetched> SegmentLog::Inspect(const Digest& digest, std::string bytes) {
  if (Sha256::Of(bytes) != digest) return NotYet(Damage("it does not match its name"));
  CFS_ASSIGN_OR_RETURN(Segment opened, OpenSegment(bytes, *vault_.membership()));
  if (!vault_.membership()->IsRevoked(opened.header.grant)) Trust(opened.header);
  return Fetched{.segment = {digest, std::move(bytes), std::move(opened.header)},
                 .payload = std::move(opened.payload)};
}

void SegmentLog::Trust(const SegmentHeader& header) {
  const MutexLock lock(mutex_);
  applied_->StopAwaiting(header.abandoned);
}

std::vector<Digest> SegmentLog::Awaited(const SegmentHeader& header) const {
  const MutexLock lock(mutex_);
  return applied_->Unmet(header.Dependencies());
}

SegmentLog::Rows SegmentLog::NoteFetched(const Sealed& segment) {
  return {Note(segment.digest, segment.header)};
}

StatusOr<std::string> SegmentLog::ReadStored(const Digest& digest) {
  // Asked first, or a segment that arrives during the read would be taken for lost.
  const bool applied = Contains(digest);
  StatusOr<std::string> bytes = leaves_->Get(digest);
  if (applied && FailureOf(bytes.status()) == Failure::kDamage) NoteLost(digest);
  return bytes;
}

StatusOr<uint64_t> SegmentLog::StoredSize(const Digest& digest) { return leaves_->SizeOf(digest); }

bool SegmentLog::Contains(const Digest& digest) const {
  const MutexLock lock(mutex_);
  return applied_->Contains(digest);
}

std::vector<Digest> SegmentLog::Frontier() const {
  const MutexLock lock(mutex_);
  return applied_->Tips();
}

std::vector<SegmentPlace> SegmentLog::AppliedInOrder() const {
  std::vector<SegmentPlace> places;
  {
    const MutexLock lock(mutex_);
    places = applied_->Held();
  }
  std::ranges::sort(places);
  return places;
}

std::vector<Digest> SegmentLog::Gaps() const {
  const MutexLock lock(mutex_);
  return applied_->Gaps();
}

std::vector<std::string> SegmentLog::damage() const {
  const MutexLock lock(mutex_);
  std::vector<std::string> descriptions;
  for (const auto& [digest, description] : damage_) {
    if (!applied_->IsAbandoned(digest)) descriptions.push_back(description);
  }
  return descriptions;
}

StatusOr<std::vector<Finding>> SegmentLog::Verify(bool repair) {
  CFS_ASSIGN_OR_RETURN(std::vector<Finding> findings, vault_.Verify(repair));
  CFS_ASSIGN_OR_RETURN(auto expected, leaves_->List());
  for (const Digest& digest : KnownSegments()) expected.try_emplace(digest);
  for (const auto& entry : expected) {
    const Digest& digest = entry.first;
    std::optional<Status> verdict;  // Stays empty if there is no good copy to judge.
    const auto check = [&](std::string_view bytes) {
      return verdict.emplace(OpenSegment(bytes, *vault_.membership()).status());
    };
    std::vector<Finding> found;
    leaves_->Verify(digest, check, repair, found);
    const bool usable = verdict && verdict->ok();
    if (usable && Contains(digest)) NoteStored(digest);
    // Reading again tells damage from a passing failure.
    if (!verdict && FailureOf(leaves_->Get(digest).status()) == Failure::kDamage) NoteLost(digest);
    if (usable || !IsAbandoned(digest)) findings.append_range(found);
  }
  return findings;
}

StatusOr<std::vector<Digest>> SegmentLog::FindUnapplied(const std::map<Digest, size_t>& stored,
                                                        DamageReport& damage) {
  std::vector<SegmentPlace> by_depth;
  for (const auto& [digest, copies] : stored) {
    const bool applied = Contains(digest);
    if (applied && copies == MirroredCas::kCopies) continue;
    CFS_ASSIGN_OR_RETURN(const std::optional<std::string> bytes, Read(digest, damage));
    if (!bytes) continue;
    if (applied) {
      leaves_->Heal(digest, *bytes);
      NoteStored(digest);
    } else {
      // A forged depth misplaces only its own segment, which Load then rejects.
      const StatusOr<SegmentHeader> header = ParseSegmentHeader(*bytes);
      by_depth.push_back({header.ok() ? header->depth : 0, digest});
    }
  }
  std::ranges::sort(by_depth);
  std::vector<Digest> pending;
  pending.reserve(by_depth.size());
  for (const auto& [depth, digest] : by_depth) pending.push_back(digest);
  return pending;
}

StatusOr<std::optional<std::string>> SegmentLog::Read(const Digest& digest, DamageReport& damage) {
  StatusOr<std::string> bytes = leaves_->Get(digest);
  if (bytes.ok()) return *std::move(bytes);
  if (FailureOf(bytes.status()) != Failure::kDamage) return bytes.status();
  damage[digest] = MessageOf(bytes.status());
  NoteLost(digest);
  return std::nullopt;
}

StatusOr<std::optional<Segment>> SegmentLog::Load(const Digest& digest, DamageReport& damage) {
  CFS_ASSIGN_OR_RETURN(const std::optional<std::string> bytes, Read(digest, damage));
  if (!bytes) return std::nullopt;
  StatusOr<Segment> segment = OpenSegment(*bytes, *vault_.membership());
  if (!segment.ok()) {
    damage[digest] = leaves_->DescribeRejected(digest, segment.status());
    // It may be a member's, whose grant or epoch was lost.
    if (IsNotYet(segment.status())) NoteLost(digest);
    return std::nullopt;
  }
  leaves_->Heal(digest, *bytes);
  NoteStored(digest);
  return *std::move(segment);
}

std::pair<std::string, std::string> SegmentLog::Note(const Digest& digest,
                                                     const SegmentHeader& header) {
  const MutexLock lock(mutex_);
  applied_->Add(digest, header);
  return {std::string(kRowPrefix).append(digest.view()), header.Encode()};
}

void SegmentLog::NoteLost(const Digest& digest) {
  const MutexLock lock(mutex_);
  applied_->NoteLost(digest);
}

void SegmentLog::NoteStored(const Digest& digest) {
  const MutexLock lock(mutex_);
  applied_->NoteStored(digest);
  damage_.erase(digest);
}

bool SegmentLog::IsAbandoned(const Digest& digest) const {
  const MutexLock lock(mutex_);
  return applied_->IsAbandoned(digest);
}

std::vector<Digest> SegmentLog::KnownSegments() const {
  const MutexLock lock(mutex_);
  return applied_->Known();
}

}  // namespace cipherfs
