#include <algorithm>
#include <fstream>

#include "tools/output/text.h"
#include "tools/scale/device.h"
#include "tools/scale/fixture.h"
#include "tools/scale/manifest.h"
#include "vault/engine.h"
#include "vault/history/history.h"
#include "vault/paths/listing.h"
#include "vault/paths/transfer.h"
#include "vault/sync/sync.h"

namespace cipherfs::scale {
namespace {

Status CheckVersion(const ManifestLine& line, NodeId file, std::optional<VersionId> version,
                    uint64_t size, Timestamp mtime) {
  if (file != line.file || version != line.version)
    return Wrong("wrong file or version id of " + line.key);
  if (size != line.size) return ExpectEqual("size of " + line.key, size, line.size);
  if (ToMilliseconds(mtime) == line.mtime_ms) return Ok();
  return ExpectEqual("mtime of " + line.key, ToMilliseconds(mtime), line.mtime_ms);
}

// `lines` are oldest first.
Status CheckHistory(Vault& vault, std::vector<ManifestLine> lines) {
  const std::string key = lines.back().key;
  for (std::optional<std::string> token = ""; token;) {
    CFS_ASSIGN_OR_RETURN(const HistoryPage page, ListHistory(vault, key, kPageSize, *token));
    for (const HistoryEntry& entry : page.entries) {
      if (lines.empty()) return Wrong("wrong count of versions of " + key);
      CFS_RETURN_IF_ERROR(
          CheckVersion(lines.back(), entry.file, entry.version, entry.size, entry.mtime));
      if (entry.is_head != lines.back().is_head) return Wrong("wrong head of " + key);
      lines.pop_back();
    }
    token = page.next;
  }
  return lines.empty() ? Ok() : Wrong("wrong count of versions of " + key);
}

Status CheckFiles(Vault& vault, const Path& manifest) {
  ManifestReader older(manifest);
  ManifestReader current(manifest);
  while (current.Peek() != nullptr && !current.Peek()->is_head) current.Take();

  for (std::optional<std::string> token = ""; token;) {
    CFS_ASSIGN_OR_RETURN(const KeyPage page, ListPrefix(vault, "", kPageSize, *token));
    for (const auto& [key, file, deleted] : page.entries) {
      if (S_ISDIR(file.mode)) continue;
      if (current.Peek() == nullptr || current.Peek()->key != key)
        return Wrong("the manifest lacks " + key);
      std::vector<ManifestLine> lines;
      while (!older.Peek()->is_head && older.Peek()->key == key) lines.push_back(older.Take());
      lines.push_back(current.Take());
      CFS_RETURN_IF_ERROR(
          CheckVersion(lines.back(), file.node, file.version, file.size, file.mtime));
      if (!lines.back().is_head) return Wrong("wrong head of " + key);
      // The totals show that the others have no second version.
      if (lines.size() > 1) CFS_RETURN_IF_ERROR(CheckHistory(vault, std::move(lines)));
    }
    token = page.next;
  }
  if (current.Peek() != nullptr) return Wrong("the vault lacks " + current.Peek()->key);
  return older.Peek()->is_head ? Ok() : Wrong("the vault lacks a version of " + older.Peek()->key);
}

}  // namespace

Status CheckFrontier(Vault& vault, const Json& expected) {
  Json applied = Json::array();
  for (const Json& tip : expected) {
    const std::string hex = tip.is_string() ? tip.get<std::string>() : "";
    const std::optional<Digest> segment = Digest::From(FromHex(hex).value_or(""));
    if (segment && vault.engine().ledger().parts().segments.Contains(*segment))
      applied.push_back(tip);
  }
  return ExpectEqual("frontier", applied, expected);
}

Status CheckIndex(Vault& vault, const FixturePaths& paths) {
  const Json summary = Json::parse(std::ifstream(paths.summary()));
  CFS_ASSIGN_OR_RETURN(const VaultStatus status, vault.GetStatus());
  CFS_RETURN_IF_ERROR(ExpectEqual("count of files", Json(status.files), summary.at("files")));
  CFS_RETURN_IF_ERROR(
      ExpectEqual("count of versions", Json(status.versions), summary.at("versions")));
  CFS_RETURN_IF_ERROR(ExpectEqual("count of conflicts", status.conflicts, 0U));
  CFS_RETURN_IF_ERROR(ExpectEqual("members", DescribeMembers(vault), summary.at("members")));
  CFS_RETURN_IF_ERROR(CheckFrontier(vault, summary.at("frontier")));
  return CheckFiles(vault, paths.manifest());
}

Status CheckContent(Vault& vault, const FixturePaths& paths) {
  CFS_ASSIGN_OR_RETURN(const SyncStatus status, GetSyncStatus(vault));
  CFS_RETURN_IF_ERROR(ExpectEqual("missing_units", status.missing_units, 0U));
  for (ManifestReader manifest(paths.manifest()); manifest.Peek() != nullptr;) {
    const ManifestLine line = manifest.Take();
    CFS_ASSIGN_OR_RETURN(const auto file, vault.OpenFile(line.file, {.version = line.version}));
    CFS_ASSIGN_OR_RETURN(const Digest digest, DigestOf(*file));
    if (digest.Hex() != line.sha256)
      return ExpectEqual("digest of " + line.key, digest.Hex(), line.sha256);
  }
  return Ok();
}

}  // namespace cipherfs::scale
