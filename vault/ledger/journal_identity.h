#pragma once

#include <cstdint>

#include "vault/ledger/journal.pb.h"
#include "vault/log/segment.h"

// A segment says how much of its writer's journal it makes needless. A copy of a vault's directory
// has the same keys and goes on with the same file numbers, so its segments would seem to speak of
// this journal. Hence marks name a journal, and a directory that meets a copy's renames its own.
namespace cipherfs {

class UnlockedVault;

// The journal's name, with the marks that had been reached when it took that name.
pb::JournalMarks JournalIdentityOf(const UnlockedVault& vault);
bool AreOwnMarks(const SegmentHeader& header, const pb::JournalMarks& marks,
                 const UnlockedVault& vault);
// Durably. `reached` are the marks of the latest checkpoint.
Status RenameJournal(const UnlockedVault& vault, pb::JournalMarks reached);

void RaiseMarks(const pb::JournalMarks& other, pb::JournalMarks& marks);

}  // namespace cipherfs
