#include "vault/keys/key_file_copies.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <memory>
#include <optional>
#include <utility>

#include "storage/crypto/random.h"
#include "storage/disk/directory_lease.h"
#include "storage/disk/directory_lock.h"
#include "storage/disk/file_copy.h"
#include "vault/keys/envelope.h"

namespace cipherfs {
namespace {

using IfMissing = AnchoredDirectory::IfMissing;

// A writer holds the lock for a few flushes, never while it stretches a password.
constexpr std::chrono::seconds kWriterPatience{10};

StatusOr<File> LockOutWriters(const AnchoredDirectory& vault) {
  CFS_ASSIGN_OR_RETURN(const AnchoredDirectory first,
                       vault.Child(KeyFileCopies::kDirectories[0], IfMissing::kCreate));
  return LockDirectory(first, kWriterPatience);
}

// A password can be changed while the vault is open, so the vault's own lease does not cover it.
// Null on a local disk.
StatusOr<std::unique_ptr<DirectoryLease>> LockOutOtherHosts(const AnchoredDirectory& vault) {
  if (vault.GetAccessInfo().is_local) return nullptr;
  CFS_ASSIGN_OR_RETURN(const AnchoredDirectory first,
                       vault.Child(KeyFileCopies::kDirectories[0], IfMissing::kFail));
  return DirectoryLease::Acquire(first, SystemRandom().NewNumber());
}

FileCopy CopyIn(std::string_view directory) { return {directory, KeyFileCopies::kFileName}; }

// 0 for what is not a key file.
uint32_t StatedVersion(const StatusOr<std::string>& bytes) {
  return bytes.ok() ? FormatVersionOf(*bytes, KeyFile::kMagic).value_or(0) : 0;
}

}  // namespace

Status KeyFileCopies::Create(const AnchoredDirectory& vault, const KeyFile& file) {
  for (const std::string_view directory : kDirectories) {
    CFS_RETURN_IF_ERROR(CopyIn(directory).Write(vault, file.bytes()));
  }
  return Ok();
}

KeyFileCopies::KeyFileCopies(AnchoredDirectory vault)
    : vault_(std::move(vault)), copies_{Read(kDirectories[0]), Read(kDirectories[1])} {}

Status KeyFileCopies::CheckUsable() const {
  const auto& [first, second] = copies_;
  for (const Copy& copy : copies_) {
    // One version that is out of range under a bad checksum is damage. Two alike are not.
    const uint32_t version = StatedVersion(copy.bytes);
    if (version > kFormatVersion && (FailureOf(copy.file.status()) != Failure::kDamage ||
                                     StatedVersion(first.bytes) == StatedVersion(second.bytes))) {
      return Annotate(NewerFormat(version), "cannot open " + vault_.path());
    }
  }
  if (first.file.ok() || second.file.ok()) return Ok();

  for (const Copy& copy : copies_) {
    const std::optional<int> error = SystemErrorOf(copy.bytes.status());
    if (error && error != ENOENT && error != ENOTDIR) return copy.bytes.status();
  }
  if (StatedVersion(first.bytes) == 0 && !vault_.Child(second.directory, IfMissing::kFail).ok()) {
    return Fail(Failure::kNotAVault,
                vault_.path() +
                    " is not a cipherfs vault: it has no key file, and no vault is mounted on it; "
                    "name the directory that 'cipherfs init' or 'join' made");
  }
  return Damage(absl::StrCat("both copies of the key file are damaged (", PathOf(first), ": ",
                             first.file.status().message(), "; ", PathOf(second), ": ",
                             second.file.status().message(), "); restore either from a backup"));
}

Status KeyFileCopies::Open(absl::FunctionRef<StatusOr<SecretKey>(const KeyFile&)> open,
                           absl::FunctionRef<Status(const Opened&)> accept) const {
  CFS_RETURN_IF_ERROR(CheckUsable());
  const auto attempt = [&](const KeyFile& file) -> Status {
    CFS_ASSIGN_OR_RETURN(const SecretKey device_key, open(file));
    const KeyFile& newest = Newest(file, device_key);
    // The newer copy has the last word on the password.
    if (newest.generation() > file.generation()) CFS_RETURN_IF_ERROR(open(newest).status());
    return accept({.file = newest, .device_key = device_key});
  };

  const auto& [first, second] = copies_;
  if (!first.file.ok()) return attempt(*second.file);
  Status opened = attempt(*first.file);
  if (opened.ok() || !second.file.ok() || first.bytes == second.bytes) return opened;
  Status other = attempt(*second.file);
  // Any other failure says more than a wrong password does.
  if (other.ok() || FailureOf(opened) == Failure::kWrongPassword) return other;
  return opened;
}

Status KeyFileCopies::Replace(const KeyFile& file, const SecretKey& device_key) const {
  CFS_ASSIGN_OR_RETURN(const File lock, LockOutWriters(vault_));
  CFS_ASSIGN_OR_RETURN(const auto lease, LockOutOtherHosts(vault_));
  for (const Copy& copy : KeyFileCopies(vault_).copies_) {
    if (copy.file.ok() && copy.file->generation() >= file.generation() &&
        copy.file->IsAuthentic(device_key)) {
      return Fail(Failure::kInUse, "another process has just changed the password; try again");
    }
  }
  // A failure can come after the rename.
  CFS_RETURN_IF_ERROR(Annotate(
      CopyIn(kDirectories[0]).Write(vault_, file.bytes()),
      "the change did not complete, so keep both passwords until one has opened the vault"));
  const Status second = CopyIn(kDirectories[1]).Write(vault_, file.bytes());
  if (second.ok()) return Ok();
  // One copy is better than a second one that the old password opens.
  CopyIn(kDirectories[1]).Remove(vault_).IgnoreError();
  return Annotate(second,
                  "the new password is in effect, but the second copy of the key file is not "
                  "written until the vault is next opened");
}

std::vector<Finding> KeyFileCopies::Verify(const KeyFile& known, const SecretKey& device_key,
                                           bool repair) const {
  std::vector<Finding> findings = Compare(known, device_key, /*repair=*/false);
  if (findings.empty() || !repair) return findings;
  const StatusOr<File> lock = LockOutWriters(vault_);
  // Read again: a password may have changed before the lock was taken.
  if (lock.ok()) return KeyFileCopies(vault_).Compare(known, device_key, /*repair=*/true);
  for (Finding& finding : findings) finding.NoteRepair(lock.status());
  return findings;
}

KeyFileCopies::Copy KeyFileCopies::Read(std::string_view directory) const {
  StatusOr<std::string> bytes = CopyIn(directory).Read(vault_, KeyFile::kMaxBytes);
  StatusOr<KeyFile> file = bytes.ok() ? KeyFile::Parse(*bytes) : bytes.status();
  if (SystemErrorOf(file.status()) == ENOENT) file = Damage("it is missing");
  return {.directory = directory, .bytes = std::move(bytes), .file = std::move(file)};
}

std::string KeyFileCopies::PathOf(const Copy& copy) const {
  return CopyIn(copy.directory).PathIn(vault_);
}

const KeyFile& KeyFileCopies::Newest(const KeyFile& known, const SecretKey& device_key) const {
  const KeyFile* newest = &known;
  for (const Copy& copy : copies_) {
    if (copy.file.ok() && copy.file->generation() > newest->generation() &&
        copy.file->IsAuthentic(device_key)) {
      newest = &*copy.file;
    }
  }
  return *newest;
}

std::vector<Finding> KeyFileCopies::Compare(const KeyFile& known, const SecretKey& device_key,
                                            bool repair) const {
  const KeyFile& newest = Newest(known, device_key);
  std::vector<Finding> findings;
  for (const Copy& copy : copies_) {
    std::string_view problem = MessageOf(copy.file.status());
    if (copy.file.ok()) {
      if (copy.file->bytes() == newest.bytes()) continue;
      problem = copy.file->IsAuthentic(device_key) ? "it has an earlier password"
                                                   : "it was altered, or is another device's";
    }
    Finding& finding = findings.emplace_back();
    finding.description = absl::StrCat("key file ", PathOf(copy), ": ", ToAbsl(problem));
    if (repair) finding.NoteRepair(CopyIn(copy.directory).Write(vault_, newest.bytes()));
  }
  return findings;
}

}  // namespace cipherfs
