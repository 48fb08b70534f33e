#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "vault/maintenance/census.h"
#include "vault/sync/content_risks.h"
#include "vault/sync/deletion_approvals.h"
#include "vault/sync/segment_intake.h"
#include "vault/sync/store_copies.h"

namespace cipherfs {

// Decides whether the bytes of a dropped pack may be deleted: from this disk, from the cache and,
// through DeletionApprovals, from stores. A Drop alone is not enough, since its author may have
// lacked records. So it marks against the records applied now, and requires another verified copy
// of every live unit. A writer records a pack again that has the only copy of one; a reader retains
// it. The caller must hold the engine's collection mutex.
class PackReaper {
 public:
  struct Parts {
    Engine& engine;
    PackTransfers& transfers;
    SegmentIntake& intake;
    const StoreCopies& copies;
    DeletionApprovals& approvals;
    ContentRisks& risks;
  };
  struct Result {
    bool has_rescued = false;
    bool has_new_approvals = false;
    bool is_outdated = false;  // Segments arrived meanwhile, so a local copy was kept.
  };

  explicit PackReaper(const Parts& parts) : parts_(parts) {}

  // Quick if no dropped pack is left anywhere.
  StatusOr<Result> Run(const ProgressSink& progress);

 private:
  // Where the bytes of a dropped pack still are.
  struct Candidate {
    bool is_held = false;
    std::optional<PackSummary> cached = {};  // If the cache has all of it.
  };
  using Candidates = std::map<Digest, Candidate>;

  StatusOr<Candidates> FindCandidates();
  // Also deletes the cached runs of dropped packs that are not cached whole.
  Status AddCachedCandidates(Candidates& candidates);
  // Rescues, and erases from `candidates`, until a mark phase finds nothing more to rescue. Returns
  // the use of the others.
  StatusOr<std::vector<PackUse>> MarkAndRescue(Candidates& candidates,
                                               const ProgressSink& progress);
  // Runs ResurrectedFileRepair before the content that it needs is deleted. Returns whether any of
  // `files` changed.
  StatusOr<bool> RepairResurrectedFiles(const std::vector<NodeId>& files, Candidates& candidates);
  StatusOr<bool> HasLostReplacement(const PackUse& use);
  // Returns false, and records nothing, if no intact copy of `pack` is left.
  StatusOr<bool> Rescue(const Digest& pack, const Candidate& candidate);
  StatusOr<std::vector<DeletionApprovals::Replacement>> InspectReplacements(const PackUse& use);
  bool MayDeleteLocalCopy(const std::vector<DeletionApprovals::Replacement>& replacements);
  // Returns false, and deletes nothing, if the segments that the mark phase saw are not the newest.
  StatusOr<bool> DeleteLocalCopy(const Digest& pack, uint64_t segment_count);

  const Parts parts_;
  std::optional<uint64_t> cache_clean_at_;  // The drop count at which it had no dropped pack.
  // Replacements whose hash matched while a dropped pack was waiting for them.
  std::set<Digest> intact_here_;
  std::set<Digest> intact_in_store_;
};

}  // namespace cipherfs
