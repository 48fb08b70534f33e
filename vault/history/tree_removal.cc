#include "vault/history/tree_removal.h"

#include <utility>

#include "vault/tree/edit_names.h"
#include "vault/tree/names.h"

namespace cipherfs {

Status TreeRemoval::Step(Transaction& transaction) {
  constexpr size_t kBatchNames = 64;
  Tree& tree = transaction.tree();
  if (delete_operation_ == 0) {
    delete_operation_ = static_cast<uint32_t>(transaction.next_id().time) | 1U;
  }
  transaction.set_delete_operation(delete_operation_);
  for (size_t i = 0; i < kBatchNames && !done(); ++i) {
    Pending& top = stack_.back();
    CFS_ASSIGN_OR_RETURN(const auto resident,
                         Resolve(tree, top.location.directory, top.location.name));
    if (resident && resident->is_directory) {
      CFS_ASSIGN_OR_RETURN(auto entries, ListEntries(tree, resident->id, top.after, kBatchNames));
      if (!entries.empty()) {
        top.after = entries.back().position;
        for (DirectoryEntry& entry : entries) Add({resident->id, std::move(entry.name)});
        // Conflict copies that got names of their own meanwhile may lie before the position.
        if (tree.may_have_conflicts()) stack_[stack_.size() - entries.size() - 1].after.clear();
        continue;
      }
    }
    if (resident)
      CFS_RETURN_IF_ERROR(RemoveNameAndKeep(transaction, top.location, resident->is_directory));
    stack_.pop_back();
  }
  return Ok();
}

}  // namespace cipherfs
