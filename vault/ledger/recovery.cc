#include "vault/ledger/recovery.h"

#include <algorithm>
#include <utility>

#include "storage/base/log.h"
#include "vault/ledger/index_rebuild.h"
#include "vault/ledger/journal_identity.h"
#include "vault/ledger/stored_content.h"
#include "vault/log/segment_log.h"
#include "vault/members/membership.h"
#include "vault/merge/merge_queue.h"
#include "vault/vault_directory.h"

namespace cipherfs {
namespace {

Status Unreadable() { return Damage("a segment or journal entry cannot be read"); }

Status WriteIndex(Index& index, Catalog& catalog, const pb::JournalMarks& marks) {
  catalog.FreezeIndex();
  return catalog.FinishIndexWrite(
      index.WriteFrozen({{std::string(kJournalMarksRow), marks.SerializeAsString()}}));
}

// Applies a segment that the index lacks, and queues its merge tasks as the SegmentIntake does.
Status ReplayWithMergeTasks(Index& index, Catalog& catalog, std::string_view records,
                            const Authority& authority) {
  TreeChanges changes;
  const uint64_t previous_latest_time = catalog.latest_time();
  catalog.Read([&](Tree& tree) { tree.Watch(&changes); });
  const Status status = catalog.Replay(records, /*sealed=*/true, authority);
  return catalog.Read([&](Tree& tree) {
    tree.Watch(nullptr);
    return status.ok() ? MergeQueue(tree, index).AddTasks(changes, previous_latest_time) : status;
  });
}

class JournalRecovery {
 public:
  JournalRecovery(const Ledger::Parts& parts, ContentStore& contents, Recovery& recovery)
      : parts_(parts), contents_(contents), recovery_(recovery) {}

  Status ReplayRecords(const JournalEntry& entry, bool sealed) {
    pb::JournalBatch batch;
    if (!ParseMessage(entry.secret, batch)) return Unreadable();
    if (!sealed)
      CFS_RETURN_IF_ERROR(
          parts_.catalog.Replay(batch.records(), false, Authority::ForCommittedRecords()));
    for (const pb::Draft& draft : batch.drafts()) CFS_RETURN_IF_ERROR(AddDraft(draft, entry.file));
    for (const pb::Id& id : batch.ended_chains()) {
      recovery_.unfinished.erase(IdOf<DraftChain>(id));
    }
    return Ok();
  }

  Status RestoreUnits(const JournalEntry& entry) const {
    pb::JournalBatch batch;
    if (!ParseMessage(entry.secret, batch)) return Unreadable();
    std::string_view units = entry.clear;
    for (const uint32_t size : batch.unit_sizes()) {
      if (size > std::min(units.size(), kMaxSharedUnitBytes)) return Unreadable();
      parts_.units.shared().Restore(units.substr(0, size),
                                    batch.holds_pages() ? UnitKind::kMapPage : UnitKind::kContent);
      units.remove_prefix(size);
    }
    return Ok();
  }

  void AdoptChains() const {
    for (const auto& [chain, file] : recovery_.unfinished) {
      parts_.catalog.AdoptChain(chain, first_files_.at(chain));
    }
  }

 private:
  Status AddDraft(const pb::Draft& draft, uint64_t journal_file) {
    const auto chain = IdOf<DraftChain>(draft.chain());
    const StoredContent content = FromProto(draft.content());
    if (draft.restarts()) {
      CFS_ASSIGN_OR_RETURN(recovery_.unfinished[chain].content,
                           FileContent::Open(contents_, content));
      first_files_[chain] = journal_file;
    }
    const auto file = recovery_.unfinished.find(chain);
    if (file == recovery_.unfinished.end()) return Ok();  // It restarts or ends later on.
    // Laying a draft over anything but the one before it would give bytes that never coexisted.
    if (!draft.restarts() && draft.number() != file->second.last_draft.number() + 1) return Ok();
    file->second.last_draft = draft;
    return file->second.content->ApplyDraft({.content = content, .changes = draft.changes()});
  }

  const Ledger::Parts& parts_;
  ContentStore& contents_;
  Recovery& recovery_;
  std::map<DraftChain, uint64_t> first_files_;
};

}  // namespace

Authority AuthorityOf(const SegmentHeader& header, const UnlockedVault& vault) {
  const auto membership = vault.membership();
  const Member* writer = membership->Find(header.grant);
  if (writer == nullptr) return {false, header.log, VerifyingKey()};
  return {writer->role == Role::kAdmin, header.log, writer->keys.signing};
}

StatusOr<pb::JournalMarks> CatchUpWithSegments(const UnlockedVault& vault, SegmentLog& segments,
                                               Index& index, Catalog& catalog) {
  pb::JournalMarks marks;
  CFS_ASSIGN_OR_RETURN(const auto row, index.Get(kJournalMarksRow));
  if (row && !ParseMessage(*row, marks)) return DamagedRow();
  RaiseMarks(JournalIdentityOf(vault), marks);
  bool unwritten = false;
  // A new index gets no tasks: they could undo what users have done since those were finished.
  const bool adds_merge_tasks = vault.is_shared() && catalog.latest_time() != 0;
  CFS_RETURN_IF_ERROR(
      segments.CatchUp([&](const SegmentHeader& header, std::string_view bytes) -> Status {
        pb::SegmentPayload payload;
        if (!ParseMessage(bytes, payload)) return Unreadable();
        const Authority authority = AuthorityOf(header, vault);
        CFS_RETURN_IF_ERROR(adds_merge_tasks
                                ? ReplayWithMergeTasks(index, catalog, payload.records(), authority)
                                : catalog.Replay(payload.records(), true, authority));
        if (AreOwnMarks(header, payload.journal(), vault)) RaiseMarks(payload.journal(), marks);
        unwritten = catalog.backlog() == 0;
        return unwritten ? Ok() : WriteIndex(index, catalog, marks);
      }));
  if (unwritten) CFS_RETURN_IF_ERROR(WriteIndex(index, catalog, marks));
  return marks;
}

StatusOr<Recovery> Recover(const Ledger::Parts& parts, ContentStore& contents) {
  CFS_RETURN_IF_ERROR(parts.catalog.LoadClock());
  CFS_ASSIGN_OR_RETURN(
      const pb::JournalMarks marks,
      CatchUpWithSegments(parts.vault, parts.segments, parts.index, parts.catalog));
  // A vault must open on a full disk, where the journal can only be flushed as it is.
  RewriteNewestJournalFile(parts.journal_directory).IgnoreError();
  Recovery recovery{.marks = marks};
  const JournalPosition synced =
      JournalSyncMark::Read(parts.vault.directory(), parts.vault.local_key());
  JournalRecovery journal(parts, contents, recovery);
  const auto replay = [&](absl::FunctionRef<Status(const JournalEntry&)> visit) {
    return ReplayJournal(parts.journal_directory, parts.vault.local_key(), marks.first_needed(),
                         visit, synced);
  };
  CFS_ASSIGN_OR_RETURN(JournalReplay replayed, replay([&](const JournalEntry& entry) {
                         return journal.ReplayRecords(entry, entry.file < marks.first_unsealed());
                       }));
  journal.AdoptChains();
  CFS_RETURN_IF_ERROR(parts.catalog.FinishReplay());
  // A second pass, as only now is it known which units are in packs. Keeping them all from the
  // first would take as much memory as the journal is long.
  CFS_RETURN_IF_ERROR(
      replay([&](const JournalEntry& entry) { return journal.RestoreUnits(entry); }).status());

  recovery.damage = std::move(replayed.damage);
  recovery.journal_end = replayed.end;
  if (replayed.end.next_file < marks.first_unsealed()) {
    recovery.damage.push_back(parts.journal_directory.path() + " lacks a file that it needs");
    recovery.journal_end = {.next_file = marks.first_unsealed()};
  }
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string> files, parts.journal_directory.List());
  recovery.found_journal = !files.empty() || !recovery.damage.empty();
  // The vault is readable without this, and the next opening tries again.
  if (const Status salvaged = SalvageOldIndex(parts); !salvaged.ok())
    LogWarning(MessageOf(salvaged));
  return recovery;
}

}  // namespace cipherfs
