#include "tools/scale/pipeline_steps.h"

#include <csignal>

#include "storage/units/frames.h"
#include "tools/output/text.h"
#include "tools/scale/device.h"
#include "tools/scale/generator.h"
#include "vault/history/history.h"
#include "vault/paths/listing.h"
#include "vault/sync/sync.h"

namespace cipherfs::scale {
namespace {

StatusOr<std::unique_ptr<FileHandle>> OpenCurrent(Vault& vault, const std::string& key) {
  CFS_ASSIGN_OR_RETURN(const KeyPage page, ListKey(vault, key, 1));
  return vault.OpenFile(page.entries.at(0).attributes.node);
}

Status CheckImportedFile(Vault& vault, const std::string& key, const Json& expected) {
  CFS_ASSIGN_OR_RETURN(const HistoryPage history, ListHistory(vault, key, 2));
  CFS_RETURN_IF_ERROR(ExpectEqual("count of versions of " + key, history.entries.size(), 1U));
  const HistoryEntry& head = history.entries.front();
  CFS_ASSIGN_OR_RETURN(const auto file, OpenCurrent(vault, key));
  CFS_ASSIGN_OR_RETURN(const Digest digest, DigestOf(*file));
  const Json found = {{"number", expected.at("number")},
                      {"size", head.size},
                      {"mtime_ms", ToMilliseconds(head.mtime)},
                      {"head", head.is_head ? head.version.Hex() : ""},
                      {"sha256", digest.Hex()}};
  return ExpectEqual(key, found, expected);
}

}  // namespace

StatusOr<Json> Import(Vault& vault, const std::string& key, uint64_t number, uint64_t bytes) {
  Generator generator(number, 0, bytes);
  CFS_ASSIGN_OR_RETURN(const Attributes saved,
                       PutFile(vault, key, [&](MutableBytes out) { return generator.Read(out); }));
  return Json{{"number", number},
              {"size", bytes},
              {"mtime_ms", ToMilliseconds(saved.mtime)},
              {"head", saved.version.value().Hex()},
              {"sha256", generator.Finish().Hex()}};
}

Status CheckImported(Vault& vault, const Json& files) {
  for (const auto& file : files.items())
    CFS_RETURN_IF_ERROR(CheckImportedFile(vault, file.key(), file.value()));
  return CheckRanges(vault, files);
}

Status CheckRanges(Vault& vault, const Json& files) {
  constexpr uint64_t kRangeBytes = 30'000;
  for (const auto& file : files.items()) {
    CFS_ASSIGN_OR_RETURN(const auto handle, OpenCurrent(vault, file.key()));
    const uint64_t size = file.value().at("size");
    for (const uint64_t offset : {(size / 2) - 1, size - kRangeBytes}) {
      CFS_ASSIGN_OR_RETURN(const Digest range, DigestOf(*handle, {offset, kRangeBytes}));
      if (range != Generator(file.value().at("number"), 0, offset + kRangeBytes, offset).Finish())
        return Wrong(absl::StrCat("wrong bytes at ", offset, " of ", file.key()));
    }
  }
  return Ok();
}

StatusOr<Json> CheckMissing(Vault& vault, const Json& files) {
  uint64_t unreadable = 0;
  for (const auto& file : files.items()) {
    CFS_ASSIGN_OR_RETURN(const auto handle, OpenCurrent(vault, file.key()));
    char byte = 0;
    for (uint64_t offset = 0; offset < handle->size(); offset += kMaxUnitBytes) {
      if (!handle->ReadIfHeld(offset, {&byte, 1}).ok()) ++unreadable;
    }
  }
  CFS_ASSIGN_OR_RETURN(const SyncStatus status, GetSyncStatus(vault));
  CFS_RETURN_IF_ERROR(ExpectEqual("missing_units", status.missing_units, unreadable));
  return Json{{"missing_units", status.missing_units}, {"missing_bytes", status.missing_bytes}};
}

StatusOr<Json> Fetch(Vault& vault, Stop stop, uint64_t durable_bytes) {
  CFS_ASSIGN_OR_RETURN(const SyncStatus before, GetSyncStatus(vault));
  const ProgressSink progress = [&](uint64_t, uint64_t) -> Status {
    if (stop == Stop::kNever) return Ok();
    CFS_ASSIGN_OR_RETURN(const SyncStatus now, GetSyncStatus(vault));
    if (before.missing_bytes - now.missing_bytes < durable_bytes) return Ok();
    if (stop == Stop::kKill) raise(SIGKILL);
    return absl::CancelledError();
  };
  const StatusOr<SyncSummary> moved = SyncVault(vault, {.progress = progress});
  if (stop != Stop::kNever) {
    if (absl::IsCancelled(moved.status())) return Json();
    return moved.ok() ? Wrong("it ended before it could be stopped") : moved.status();
  }
  CFS_RETURN_IF_ERROR(moved.status());
  return Json{{"wire_bytes", moved->fetched_bytes}};
}

StatusOr<Json> Generate(uint64_t bytes) {
  return Json{{"sha256", Generator(0, 0, bytes).Finish().Hex()}};
}

}  // namespace cipherfs::scale
