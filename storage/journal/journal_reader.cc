#include "storage/journal/journal_reader.h"

#include <algorithm>
#include <optional>
#include <set>

#include "storage/journal/journal_format.h"

namespace cipherfs {
namespace {

using journal::EntryHeader;

class FileReader {
 public:
  FileReader(const File& file, uint64_t size, const SecretKey& key)
      : file_(file), size_(size), aead_(key) {}

  // The entry at `offset`, if an authentic one starts there. Its content is in clear() and
  // secret() until the next call.
  StatusOr<std::optional<EntryHeader>> Load(uint64_t offset) {
    bytes_.resize(EntryHeader::kBytes);
    CFS_ASSIGN_OR_RETURN(const size_t got, file_.ReadAt(offset, bytes_));
    if (got < EntryHeader::kBytes) return std::nullopt;
    header_ = EntryHeader::Load(bytes_.data());
    if (header_.offset != offset ||
        header_.entry_bytes() > std::min<uint64_t>(journal::kMaxEntryBytes, size_ - offset)) {
      return std::nullopt;
    }
    bytes_.resize(header_.entry_bytes());
    CFS_RETURN_IF_ERROR(file_.ReadAt(offset, bytes_).status());
    const std::string_view entry = bytes_;
    const size_t split = EntryHeader::kBytes + header_.clear_size;
    if (!aead_.Open({.counter = offset}, entry.substr(0, split), entry.substr(split),
                    &bytes_[split])) {
      return std::nullopt;
    }
    return header_;
  }
  std::string_view clear() const { return {&bytes_[EntryHeader::kBytes], header_.clear_size}; }
  std::string_view secret() const {
    return {&bytes_[EntryHeader::kBytes + header_.clear_size], header_.secret_size};
  }

  // Looks past the unreadable entry at `bad` for one written after `bad` had been synced. Finding
  // one tells damage from a write that a power cut tore, and gives the place to go on from. With
  // `was_synced`, any authentic entry will do.
  StatusOr<std::optional<uint64_t>> FindProofOfDamage(uint64_t bad, bool was_synced) {
    constexpr size_t kStepBytes = kMiB;
    std::optional<uint64_t> first;
    std::string window;
    for (uint64_t start = bad + 1; start < size_; start += kStepBytes) {
      window.resize(kStepBytes + sizeof(uint64_t) - 1);
      CFS_ASSIGN_OR_RETURN(const size_t got, file_.ReadAt(start, window));
      for (size_t at = 0; at + sizeof(uint64_t) <= got; ++at) {
        if (LoadBigEndian<uint64_t>(&window[at]) != start + at) continue;
        CFS_ASSIGN_OR_RETURN(const auto header, Load(start + at));
        if (!header) continue;
        if (!first) first = header->offset;
        if (was_synced || header->synced > bad) return first;
      }
    }
    return std::nullopt;
  }

 private:
  const File& file_;
  uint64_t size_;
  Aead aead_;
  EntryHeader header_;
  std::string bytes_;
};

Status ReplayFile(const File& file, const SecretKey& key, uint64_t number, bool is_first,
                  uint64_t synced_length, absl::FunctionRef<Status(const JournalEntry&)> visit,
                  JournalReplay& replay) {
  CFS_RETURN_IF_ERROR(file.SyncData());
  CFS_ASSIGN_OR_RETURN(const uint64_t size, file.Size());
  std::string header(journal::kFileHeaderBytes, '\0');
  CFS_RETURN_IF_ERROR(file.ReadAt(0, header).status());
  FileReader reader(file, size, journal::FileKey(key, header, number));

  uint64_t length = 0;
  for (uint64_t offset = header.size();;) {
    CFS_ASSIGN_OR_RETURN(const auto entry, reader.Load(offset));
    if (entry) {
      CFS_RETURN_IF_ERROR(
          visit({.file = number, .secret = reader.secret(), .clear = reader.clear()}));
      offset += entry->entry_bytes();
      length = offset;
      continue;
    }
    const bool was_synced = offset < synced_length;
    CFS_ASSIGN_OR_RETURN(const auto resume, reader.FindProofOfDamage(offset, was_synced));
    if (resume || was_synced)
      replay.damage.push_back(file.path() + " is damaged at byte " + std::to_string(offset));
    if (!resume) break;
    offset = *resume;
  }

  // The header is authentic only if an entry is.
  const auto promised = LoadBigEndian<uint64_t>(&header[header.size() - sizeof(uint64_t)]);
  if (!is_first && length > 0 && replay.end.previous_length < promised) {
    replay.damage.push_back("the journal file before " + file.path() + " has lost its end");
  }
  replay.end = {.next_file = number + 1, .previous_length = length};
  return Ok();
}

}  // namespace

Status RewriteNewestJournalFile(const AnchoredDirectory& directory) {
  CFS_ASSIGN_OR_RETURN(std::vector<std::string> names, directory.List());
  if (names.empty()) return Ok();
  CFS_RETURN_IF_ERROR(directory.SweepTemporaries());
  std::erase_if(names, [](const std::string& name) { return !journal::FileNumber(name); });
  if (names.empty()) return Ok();
  CFS_ASSIGN_OR_RETURN(const std::string bytes,
                       directory.ReadFile(names.back(), 3 * journal::kMaxEntryBytes));
  return directory.ReplaceFile(names.back(), bytes);
}

StatusOr<JournalReplay> ReplayJournal(const AnchoredDirectory& directory, const SecretKey& key,
                                      uint64_t first_file,
                                      absl::FunctionRef<Status(const JournalEntry&)> visit,
                                      JournalPosition synced) {
  CFS_ASSIGN_OR_RETURN(const std::vector<std::string> names, directory.List());
  std::set<uint64_t> numbers;
  for (const std::string& name : names) {
    const std::optional<uint64_t> number = journal::FileNumber(name);
    if (number && *number >= first_file) numbers.insert(*number);
  }
  if (!numbers.empty()) CFS_RETURN_IF_ERROR(directory.Sync());

  JournalReplay replay{.end = {.next_file = first_file}};
  for (const uint64_t number : numbers) {
    const bool follows = number == replay.end.next_file;
    if (!follows) {
      replay.damage.push_back(directory.path() + "/" + journal::FileName(replay.end.next_file) +
                              " is missing");
    }
    CFS_ASSIGN_OR_RETURN(const File file, directory.OpenFile(journal::FileName(number)));
    CFS_RETURN_IF_ERROR(ReplayFile(file, key, number, number == first_file || !follows,
                                   number == synced.file ? synced.length : 0, visit, replay));
  }
  if (synced.length > 0 && synced.file >= replay.end.next_file) {
    replay.damage.push_back(directory.path() + "/" + journal::FileName(synced.file) +
                            " is missing");
    replay.end = {.next_file = synced.file + 1};
  }
  return replay;
}

}  // namespace cipherfs
