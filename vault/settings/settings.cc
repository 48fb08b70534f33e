#include "vault/settings/settings.h"

#include <absl/strings/str_cat.h>

#include <cerrno>
#include <utility>

#include "storage/base/log.h"

namespace cipherfs {
namespace {

bool IsMissing(const StatusOr<SettingsFile>& copy) {
  return SystemErrorOf(copy.status()) == ENOENT;
}

absl::string_view ProblemOf(const StatusOr<SettingsFile>& copy) {
  if (copy.ok()) return "it is outdated";
  return IsMissing(copy) ? "it is missing" : copy.status().message();
}

}  // namespace

Settings::Settings(AnchoredDirectory vault, const SecretKey& local_key, Random& random)
    : vault_(std::move(vault)),
      local_key_(local_key),
      random_(random),
      current_(NewestOf(ReadCopies())) {}

StatusOr<SettingsMap> Settings::All() const {
  const MutexLock lock(mutex_);
  CFS_RETURN_IF_ERROR(current_.status());
  return current_->values;
}

StatusOr<std::optional<std::string>> Settings::Get(std::string_view name) const {
  const MutexLock lock(mutex_);
  CFS_RETURN_IF_ERROR(current_.status());
  const auto entry = current_->values.find(name);
  if (entry == current_->values.end()) return std::nullopt;
  return entry->second;
}

Status Settings::Update(absl::FunctionRef<Status(SettingsMap&)> edit) {
  const MutexLock lock(mutex_);
  CFS_ASSIGN_OR_RETURN(SettingsFile next, StatusOr<SettingsFile>(current_));
  CFS_RETURN_IF_ERROR(edit(next.values));
  if (next.values == current_->values && !copies_may_differ_) return Ok();
  ++next.generation;
  return Store(std::move(next));
}

Status Settings::Set(std::string_view name, std::string_view value) {
  return Update([&](SettingsMap& values) {
    values[std::string(name)] = value;
    return Ok();
  });
}

Status Settings::Remove(std::string_view name) {
  return Update([&](SettingsMap& values) {
    values.erase(std::string(name));
    return Ok();
  });
}

void Settings::Heal() {
  const MutexLock lock(mutex_);
  for (const Finding& finding : Compare(/*repair=*/true)) LogWarning(finding.description);
}

std::vector<Finding> Settings::Verify(bool repair) {
  const MutexLock lock(mutex_);
  std::vector<Finding> findings = Compare(repair);
  if (!repair || FailureOf(current_.status()) != Failure::kDamage) return findings;
  if (const Status emptied = Store({.generation = 1}); !emptied.ok()) {
    findings.front().NoteRepair(emptied);
    return findings;
  }
  return {{.description = "this device's settings were lost, and it now has none; set them again",
           .repaired = true}};
}

Settings::Copies Settings::ReadCopies() const {
  const auto read = [&](const FileCopy& copy) -> StatusOr<SettingsFile> {
    CFS_ASSIGN_OR_RETURN(const std::string bytes, copy.Read(vault_, SettingsFile::kMaxBytes));
    return SettingsFile::Open(bytes, local_key_.get());
  };
  return {read(kCopies[0]), read(kCopies[1])};
}

StatusOr<SettingsFile> Settings::NewestOf(const Copies& copies) const {
  const auto& [first, second] = copies;
  if (second.ok() && (!first.ok() || second->generation > first->generation)) return second;
  if (first.ok()) return first;
  if (IsMissing(first) && IsMissing(second)) return SettingsFile();
  for (const StatusOr<SettingsFile>& copy : copies) {
    // It may be sound, so no repair must replace it.
    if (!IsMissing(copy) && FailureOf(copy.status()) != Failure::kDamage) {
      return Annotate(copy.status(), "cannot read this device's settings");
    }
  }
  return Damage(absl::StrCat("both copies of this device's settings are bad (",
                             kCopies[0].PathIn(vault_), ": ", ProblemOf(first), "; ",
                             kCopies[1].PathIn(vault_), ": ", ProblemOf(second),
                             "); restore either from a backup, or drop them with 'cipherfs check "
                             "--repair'"));
}

Status Settings::Store(SettingsFile file) {
  CFS_ASSIGN_OR_RETURN(const std::string bytes, file.Seal(local_key_.get(), random_));
  copies_may_differ_ = true;
  CFS_RETURN_IF_ERROR(kCopies[0].Write(vault_, bytes));
  current_ = std::move(file);
  CFS_RETURN_IF_ERROR(Annotate(kCopies[1].Write(vault_, bytes),
                               "the settings are changed, but only in their first copy"));
  copies_may_differ_ = false;
  return Ok();
}

std::vector<Finding> Settings::Compare(bool repair) {
  const Copies copies = ReadCopies();
  if (!current_.ok()) current_ = NewestOf(copies);
  if (!current_.ok()) return {{std::string(MessageOf(current_.status()))}};

  std::vector<Finding> findings;
  for (size_t i = 0; i < copies.size(); ++i) {
    const bool never_stored = current_->generation == 0 && IsMissing(copies[i]);
    if (never_stored || (copies[i].ok() && *copies[i] == *current_)) continue;
    Finding& finding = findings.emplace_back();
    finding.description =
        absl::StrCat("settings ", kCopies[i].PathIn(vault_), ": ", ProblemOf(copies[i]));
    if (!repair) continue;
    const StatusOr<std::string> bytes = current_->Seal(local_key_.get(), random_);
    finding.NoteRepair(bytes.ok() ? kCopies[i].Write(vault_, *bytes) : bytes.status());
  }
  return findings;
}

}  // namespace cipherfs
