#include "fuse/inode_table.h"

#include <algorithm>

namespace cipherfs {

InodeTable::InodeTable(uint32_t first_generation)
    : slots_(kRoot + 1),
      first_generation_(first_generation),
      generations_(kRoot + 1),
      current_(0, ByNode{&slots_}, ByNode{&slots_}) {
  slots_[kRoot].node = kRootNode;
  current_.insert(uint32_t{kRoot});
}

uint64_t InodeTable::epoch() const {
  const MutexLock lock(mutex_);
  return epoch_;
}

std::optional<KernelInode> InodeTable::Remember(NodeId node, std::optional<uint64_t> epoch) {
  const MutexLock lock(mutex_);
  if (epoch && *epoch != epoch_) return std::nullopt;
  return AddReference({node, kNoScope});
}

KernelInode InodeTable::Remember(const Scope& scope, NodeId node) {
  const MutexLock lock(mutex_);
  const auto [number, is_new] = scope_numbers_.try_emplace(scope);
  if (is_new) {
    while (last_scope_ == kNoScope || scopes_.contains(last_scope_)) ++last_scope_;
    number->second = last_scope_;
    scopes_[last_scope_] = {std::make_shared<const Scope>(scope)};
  }
  return AddReference({node, number->second});
}

KernelInode InodeTable::AddReference(const Identity& identity) {
  if (const std::optional<KernelInode> known = FindLocked(identity)) {
    if (slots_[*known].references < kMaxReferences) ++slots_[*known].references;
    return *known;
  }
  const uint32_t slot = AllocateSlot(identity);
  current_.insert(slot);
  if (identity.second != kNoScope) ++scopes_[identity.second].slots;
  return slot;
}

uint32_t InodeTable::AllocateSlot(const Identity& identity) {
  if (free_slots_.empty()) {
    free_slots_.push(static_cast<uint32_t>(slots_.size()));
    slots_.emplace_back();
    generations_.push_back(first_generation_);
  }
  const uint32_t slot = free_slots_.top();
  free_slots_.pop();
  slots_[slot] = {.node = identity.first, .scope = identity.second, .references = 1};
  ++generations_[slot];
  return slot;
}

KernelInode InodeTable::AddRetired(NodeId node) {
  const MutexLock lock(mutex_);
  const uint32_t slot = AllocateSlot({node, kNoScope});
  slots_[slot].retired = true;
  slots_[slot].cached = true;  // Keeps the prefetcher from opening it.
  return slot;
}

bool InodeTable::AddReferenceIfHeld(InodeReference reference) {
  const MutexLock lock(mutex_);
  Slot& slot = slots_.at(reference.inode);
  if (slot.references == 0 || generations_[reference.inode] != reference.generation) return false;
  if (slot.references < kMaxReferences) ++slot.references;
  return true;
}

void InodeTable::SwapNodes(NodeId first, NodeId second) {
  const MutexLock lock(mutex_);
  auto first_slot = current_.extract(Identity(first, kNoScope));
  auto second_slot = current_.extract(Identity(second, kNoScope));
  if (first_slot) slots_[first_slot.value()].node = second;
  if (second_slot) slots_[second_slot.value()].node = first;
  current_.insert(std::move(first_slot));
  current_.insert(std::move(second_slot));
}

bool InodeTable::HoldIfUncached(KernelInode inode) {
  const MutexLock lock(mutex_);
  if (inode >= slots_.size() || slots_[inode].references == 0 || slots_[inode].cached) return false;
  if (slots_[inode].references < kMaxReferences) ++slots_[inode].references;
  return true;
}

void InodeTable::Forget(KernelInode inode, uint64_t references) {
  const MutexLock lock(mutex_);
  Slot& slot = slots_.at(inode);
  if (inode == kRoot || slot.references == 0 || slot.references == kMaxReferences) return;
  slot.references -= std::min<uint64_t>(references, slot.references);
  if (slot.references > 0) return;
  if (slot.retired) {
    retired_inode_numbers_.erase(inode);
  } else {
    current_.erase(static_cast<uint32_t>(inode));
  }
  free_slots_.push(static_cast<uint32_t>(inode));
  const uint32_t scope = std::exchange(slot.scope, kNoScope);
  if (scope != kNoScope && --scopes_[scope].slots == 0) {
    scope_numbers_.erase(*scopes_.extract(scope).mapped().scope);
  }
}

std::optional<InodeReference> InodeTable::Retire(NodeId node) {
  const MutexLock lock(mutex_);
  ++epoch_;
  const auto found = current_.find(Identity(node, kNoScope));
  if (found == current_.end()) return std::nullopt;
  const uint32_t slot = *found;
  slots_[slot].retired = true;
  current_.erase(found);
  retired_inode_numbers_[slot] = GetInodeNumber(node);
  ++replacement_counts_[node];
  if (replacement_counts_.size() > replacement_count_limit_) PruneReplacementCounts();
  return InodeReference{slot, generations_[slot]};
}

// Keeps the counts of the nodes that the kernel holds. The others get their first st_ino back.
void InodeTable::PruneReplacementCounts() {
  absl::flat_hash_map<NodeId, uint32_t> kept_counts;
  for (const auto& [inode, number] : retired_inode_numbers_)
    kept_counts[slots_[inode].node] = replacement_counts_[slots_[inode].node];
  for (const auto& [node, count] : replacement_counts_) {
    if (FindLocked({node, kNoScope})) kept_counts[node] = count;
  }
  replacement_counts_ = std::move(kept_counts);
  replacement_count_limit_ = std::max(kMinReplacementCountLimit, 2 * replacement_counts_.size());
}

uint64_t InodeTable::GetInodeNumber(NodeId node) const {
  // Spreads the numbers over 64 bits, far from those of nodes with neighbouring ids.
  constexpr uint64_t kReplacementStride = 0x9E37'79B9'7F4A'7C15;
  if (replacement_counts_.empty()) return InodeNumber(node);
  const auto count = replacement_counts_.find(node);
  return InodeNumber(node) +
         (count == replacement_counts_.end() ? 0 : count->second * kReplacementStride);
}

InodeIdentity InodeTable::GetIdentity(KernelInode inode, NodeId node) const {
  const MutexLock lock(mutex_);
  InodeIdentity identity{.generation = generations_.at(inode),
                         .inode_number = GetInodeNumber(node),
                         .is_retired = slots_[inode].retired};
  if (!identity.is_retired) return identity;
  if (const auto old = retired_inode_numbers_.find(inode); old != retired_inode_numbers_.end())
    identity.inode_number = old->second;
  return identity;
}

std::vector<KernelInode> InodeTable::RetireMoments(bool snapshots_too) {
  std::vector<KernelInode> retired;
  const MutexLock lock(mutex_);
  for (uint32_t slot = 0; slot < slots_.size() && !scopes_.empty(); ++slot) {
    if (slots_[slot].scope == kNoScope) continue;
    const Scope& scope = *scopes_.at(slots_[slot].scope).scope;
    if (scope.kind != Scope::Kind::kMoment || (scope.at.snapshot && !snapshots_too)) continue;
    if (!slots_[slot].retired) current_.erase(slot);
    slots_[slot].retired = true;
    retired.push_back(slot);
  }
  return retired;
}

Target InodeTable::TargetOf(KernelInode inode) const {
  const MutexLock lock(mutex_);
  const Slot& slot = slots_.at(inode);
  return {slot.node, slot.scope == kNoScope ? nullptr : scopes_.at(slot.scope).scope};
}

bool InodeTable::IsRetired(KernelInode inode) const {
  const MutexLock lock(mutex_);
  return slots_.at(inode).retired;
}

std::optional<KernelInode> InodeTable::Find(NodeId node) const {
  const MutexLock lock(mutex_);
  return FindLocked({node, kNoScope});
}

std::optional<KernelInode> InodeTable::Find(const Scope& scope, NodeId node) const {
  const MutexLock lock(mutex_);
  const auto number = scope_numbers_.find(scope);
  return number == scope_numbers_.end() ? std::nullopt : FindLocked({node, number->second});
}

std::optional<KernelInode> InodeTable::FindLocked(const Identity& identity) const {
  const auto found = current_.find(identity);
  if (found == current_.end()) return std::nullopt;
  return *found;
}

bool InodeTable::MarkCached(KernelInode inode) {
  const MutexLock lock(mutex_);
  Slot& slot = slots_.at(inode);
  const bool was_cached = slot.cached;
  slot.cached = true;
  return was_cached;
}

}  // namespace cipherfs
