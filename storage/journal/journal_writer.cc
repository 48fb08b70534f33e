#include "storage/journal/journal_writer.h"

#include <algorithm>
#include <vector>

#include "storage/journal/journal_format.h"

namespace cipherfs {
namespace {

static_assert(JournalWriter::kEntryOverheadBytes == journal::EntryHeader::kBytes + Aead::kTagBytes);

constexpr size_t kMaxBufferBytes = kMiB;

// Flushing bytes that overwrite written blocks changes none of the file system's metadata, which
// makes it much cheaper. So a file that sees many small syncs is filled with zeros ahead.
constexpr uint64_t kSyncsBeforeFilling = 8;
constexpr size_t kSmallSyncBytes = 64 * kKiB;
constexpr size_t kFillBytes = kMiB;

}  // namespace

Status JournalWriter::Reserve(size_t bytes) {
  if (!open_) {
    CFS_ASSIGN_OR_RETURN(File file, directory_.CreateFile(journal::FileName(end_.next_file)));
    buffer_ = std::string(journal::kMagic) + random_.NewSalt();
    AppendBigEndian(end_.previous_length, buffer_);
    open_.emplace(OpenFile{.file = std::move(file),
                           .aead = Aead(journal::FileKey(key_, buffer_, end_.next_file))});
  }
  const uint64_t needed = file_bytes() + bytes;
  if (needed <= open_->reserved) return Ok();
  if (open_->syncs >= kSyncsBeforeFilling && bytes <= kSmallSyncBytes &&
      open_->file.WriteAt(open_->reserved, std::string(kFillBytes, '\0')).ok()) {
    open_->reserved += kFillBytes;
    return Ok();
  }
  CFS_RETURN_IF_ERROR(open_->file.Allocate(needed));
  if (open_->reserved == 0) open_->is_allocated = open_->file.IsAllocated(needed);
  open_->reserved = needed;
  return Ok();
}

Status JournalWriter::Append(std::string_view secret, std::string_view clear) {
  if (!open_ || secret.size() + clear.size() + kEntryOverheadBytes > journal::kMaxEntryBytes) {
    return Fail(Failure::kOther, "a journal entry is too large or has no space reserved");
  }
  const journal::EntryHeader header{.offset = file_bytes(),
                                    .synced = open_->synced,
                                    .clear_size = static_cast<uint32_t>(clear.size()),
                                    .secret_size = static_cast<uint32_t>(secret.size())};
  const size_t start = buffer_.size();
  buffer_.reserve(start + header.entry_bytes());
  header.AppendTo(buffer_);
  buffer_.append(clear);
  const size_t split = buffer_.size();
  buffer_.resize(start + header.entry_bytes());
  open_->aead.Seal({.counter = header.offset}, {&buffer_[start], split - start}, secret,
                   &buffer_[split]);
  // Where a write can find the disk full, the entries stay here until they are durable.
  if (buffer_.size() <= kMaxBufferBytes || !open_->is_allocated) return Ok();
  CFS_RETURN_IF_ERROR(open_->file.WriteAt(open_->written, buffer_));
  DropWrittenBuffer(*open_);
  return Ok();
}

void JournalWriter::DropWrittenBuffer(OpenFile& open) {
  open.written += buffer_.size();
  buffer_.clear();
  if (buffer_.capacity() > kMaxBufferBytes) buffer_.shrink_to_fit();
}

Status JournalWriter::Sync() {
  CFS_RETURN_IF_ERROR(permanent_failure_);
  if (!open_ || open_->synced == file_bytes()) return Ok();
  CFS_RETURN_IF_ERROR(open_->file.WriteAt(open_->written, buffer_));
  if (Status synced = open_->file.SyncData(); !synced.ok()) {
    // Linux has marked the pages clean, so only those that are written again would reach the disk.
    if (open_->written != open_->synced) permanent_failure_ = synced;
    return synced;
  }
  DropWrittenBuffer(*open_);
  if (open_->syncs++ == 0) permanent_failure_ = directory_.Sync();
  CFS_RETURN_IF_ERROR(permanent_failure_);
  // Durable in a directory that has been moved away is not durable in the vault.
  CFS_RETURN_IF_ERROR(directory_.Verify());
  open_->synced = open_->written;
  synced_position_ = {end_.next_file, open_->synced};
  return Ok();
}

void JournalWriter::EndFile() {
  if (!open_) return;
  end_ = {.next_file = end_.next_file + 1, .previous_length = open_->synced};
  open_.reset();
}

Status JournalWriter::RemoveFilesBefore(uint64_t number) const {
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string> names, directory_.List());
  for (const std::string& name : names) {
    if (journal::FileNumber(name).value_or(number) < number) {
      CFS_RETURN_IF_ERROR(directory_.Remove(name));
    }
  }
  return Ok();
}

}  // namespace cipherfs
