#include "storage/index/index.h"

#include <algorithm>

#include "storage/index/change_buffer.h"
#include "storage/index/database.h"

namespace cipherfs {
namespace {

using Change = ChangeBuffer::Change;

// The least key after all those that start with `prefix`, if there is one.
std::optional<std::string> PrefixEnd(std::string_view prefix) {
  std::string end(prefix.substr(0, prefix.find_last_not_of('\xff') + 1));
  if (end.empty()) return std::nullopt;
  end.back() = static_cast<char>(static_cast<unsigned char>(end.back()) + 1);
  return end;
}

// The changes under a prefix in two buffers, in key order. The newer hides the older.
class MergedChanges {
 public:
  MergedChanges(const ChangeBuffer& newer, const ChangeBuffer& older, std::string_view prefix,
                std::string_view begin)
      : newer_(newer, prefix, begin), older_(older, prefix, begin) {
    Advance();
  }

  // Null at the end.
  const Change* current() const { return current_; }

  void Advance() {
    const Change* newer = newer_.current();
    const Change* older = older_.current();
    current_ = newer == nullptr || (older != nullptr && older->key < newer->key) ? older : newer;
    if (newer != nullptr && newer == current_) newer_.Advance();
    if (older != nullptr && older->key == current_->key) older_.Advance();
  }

 private:
  ChangeBuffer::Cursor newer_;
  ChangeBuffer::Cursor older_;
  const Change* current_ = nullptr;
};

}  // namespace

StatusOr<std::unique_ptr<Index>> Index::Open(AnchoredDirectory directory, const SecretKey& key,
                                             Random& random) {
  CFS_ASSIGN_OR_RETURN(std::unique_ptr<Database> database,
                       Database::Open(std::move(directory), key, random, kDatabaseMemoryBytes));
  return std::unique_ptr<Index>(new Index(std::move(database)));
}

Status Index::Erase(const AnchoredDirectory& directory) { return Database::Erase(directory); }

Index::Index(std::unique_ptr<Database> database)
    : active_(std::make_unique<ChangeBuffer>()),
      frozen_(std::make_unique<ChangeBuffer>()),
      database_(std::move(database)) {}

Index::~Index() = default;

StatusOr<std::optional<std::string>> Index::Get(std::string_view key) const {
  const Change* change = active_->Find(key);
  if (change == nullptr) change = frozen_->Find(key);
  std::optional<std::string> value;
  if (change == nullptr) {
    if (last_miss_ == key) return value;
    CFS_RETURN_IF_ERROR(Use([&](Database& database) -> Status {
      CFS_ASSIGN_OR_RETURN(value, database.Get(key));
      return Ok();
    }));
    if (!value) last_miss_ = key;
  } else if (!change->deleted) {
    value = change->value();
  }
  return value;
}

void Index::Put(std::string_view key, std::string_view value) { active_->Set(key, value); }

void Index::Delete(std::string_view key) { active_->Set(key, std::nullopt); }

Status Index::Scan(std::string_view prefix, std::string_view from, Visitor visit) const {
  const std::string_view begin = std::max(prefix, from);
  if (!begin.starts_with(prefix)) return Ok();
  MergedChanges changes(*active_, *frozen_, prefix, begin);
  bool wanted = true;
  const auto visit_change = [&] {
    const Change& change = *changes.current();
    if (!change.deleted) wanted = visit(change.key, change.value());
    changes.Advance();
  };

  const auto visit_stored = [&](std::string_view key, std::string_view value) {
    while (wanted && changes.current() != nullptr && changes.current()->key <= key) {
      const bool hides_stored = changes.current()->key == key;
      visit_change();
      if (hides_stored) return wanted;
    }
    wanted = wanted && visit(key, value);
    return wanted;
  };
  CFS_RETURN_IF_ERROR(ScanWritten(prefix, begin, visit_stored));
  while (wanted && changes.current() != nullptr) visit_change();
  return Ok();
}

Status Index::ScanWritten(std::string_view prefix, std::string_view from, Visitor visit) const {
  return Use([&](Database& database) {
    return database.Scan(std::max(prefix, from), PrefixEnd(prefix), visit);
  });
}

Status Index::Verify() const { return Use(&Database::Verify); }

Status Index::Use(absl::FunctionRef<Status(Database&)> use) const {
  if (!database_) return Fail(Failure::kOther, "the index is closed; open the vault again");
  Status status = use(*database_);
  if (!status.ok() && FailureOf(status) == Failure::kDamage) {
    const MutexLock lock(damage_mutex_);
    damage_.Update(status);
  }
  return status;
}

Status Index::damage() const {
  const MutexLock lock(damage_mutex_);
  return damage_;
}

Status Index::Replace(absl::FunctionRef<StatusOr<std::unique_ptr<Index>>()> open) {
  database_.reset();
  active_ = std::make_unique<ChangeBuffer>();
  ReleaseFrozen();
  {
    const MutexLock lock(damage_mutex_);
    damage_ = Ok();
  }
  CFS_ASSIGN_OR_RETURN(const std::unique_ptr<Index> other, open());
  database_ = std::move(other->database_);
  return Ok();
}

size_t Index::buffered_bytes() const { return active_->memory_bytes(); }

void Index::Freeze() {
  if (frozen_->empty()) {
    frozen_ = std::move(active_);
  } else {
    for (ChangeBuffer::Cursor at(*active_); const Change* change = at.current(); at.Advance()) {
      frozen_->Set(change->key, change->deleted ? std::nullopt : std::optional(change->value()));
    }
  }
  active_ = std::make_unique<ChangeBuffer>();
}

Status Index::WriteFrozen(const std::vector<std::pair<std::string, std::string>>& extra) {
  ChangeBuffer extra_changes;
  for (const auto& [key, value] : extra) extra_changes.Set(key, value);
  return Use([&](Database& database) { return database.Commit(*frozen_, extra_changes); });
}

void Index::ReleaseFrozen() {
  last_miss_.reset();
  frozen_ = std::make_unique<ChangeBuffer>();
}

}  // namespace cipherfs
