#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "storage/journal/journal_reader.h"
#include "vault/content/file_content.h"
#include "vault/ledger/ledger.h"

// Bringing a vault that was just opened up to date: the index from the segments, then the tree
// from the journal.

namespace cipherfs {

// A file that was synced but not closed.
struct UnfinishedFile {
  pb::Draft last_draft;
  std::shared_ptr<FileContent> content;
};

struct Recovery {
  pb::JournalMarks marks;
  JournalEnd journal_end;
  bool found_journal = false;
  std::map<DraftChain, UnfinishedFile> unfinished;
  std::vector<std::string> damage;
};

Authority AuthorityOf(const SegmentHeader& header, const UnlockedVault& vault);

// Applies the segments that `index` does not reflect, and writes it out.
StatusOr<pb::JournalMarks> CatchUpWithSegments(const UnlockedVault& vault, SegmentLog& segments,
                                               Index& index, Catalog& catalog);

StatusOr<Recovery> Recover(const Ledger::Parts& parts, ContentStore& contents);

}  // namespace cipherfs
