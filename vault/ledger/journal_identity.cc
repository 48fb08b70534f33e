#include "vault/ledger/journal_identity.h"

#include <algorithm>
#include <array>

#include "vault/members/membership.h"
#include "vault/settings/settings.h"
#include "vault/vault_directory.h"

namespace cipherfs {
namespace {

constexpr std::string_view kJournalSetting = "journal";

}  // namespace

pb::JournalMarks JournalIdentityOf(const UnlockedVault& vault) {
  pb::JournalMarks identity;
  const auto value = vault.settings().Get(kJournalSetting).value_or(std::nullopt);
  return value && identity.ParseFromString(*value) ? identity : pb::JournalMarks();
}

bool AreOwnMarks(const SegmentHeader& header, const pb::JournalMarks& marks,
                 const UnlockedVault& vault) {
  return std::ranges::contains(vault.membership()->own_grants(), header.grant) &&
         marks.journal() == JournalIdentityOf(vault).journal();
}

Status RenameJournal(const UnlockedVault& vault, pb::JournalMarks reached) {
  reached.set_journal(vault.environment().random->NewNumber());
  return vault.settings().Set(kJournalSetting, reached.SerializeAsString());
}

void RaiseMarks(const pb::JournalMarks& other, pb::JournalMarks& marks) {
  marks.set_first_unsealed(std::max(marks.first_unsealed(), other.first_unsealed()));
  marks.set_first_needed(std::max(marks.first_needed(), other.first_needed()));
}

}  // namespace cipherfs
