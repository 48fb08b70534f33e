#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "storage/base/status.h"
#include "vault/types.h"

// Retiring takes versions out of history, so that a collection can free their content.
namespace cipherfs {

class Engine;
class Vault;

// A version stays if any rule keeps it. With no rule, all stay. What shows always stays, and so
// does the last version that its writer closed. Ages come from the CorroboratedClock.
struct Retention {
  std::string key = {};  // It applies here and beneath.

  std::optional<uint64_t> keep_last = {};  // Of each path; the newest stays in any case.
  // All that were current at any time this recently.
  std::optional<std::chrono::seconds> keep_within = {};
  // The last of the day, for each path's latest days that have versions, in local time.
  std::optional<uint64_t> keep_daily = {};
  // Of a path that is deleted, only keep_within keeps anything.
  bool deleted = false;

  bool has_keep_rule() const { return keep_last || keep_within || keep_daily; }
  bool retires_anything() const { return has_keep_rule() || deleted; }
};

// Of a path, or of all of them. The bytes are the versions' sizes, which may share content.
struct Retired {
  std::string key = {};
  uint64_t versions = 0;
  uint64_t bytes = 0;
  bool was_patient = false;  // A later run may retire more, though nothing changes.
};

struct RetireOptions {
  bool dry_run = false;
  // Programs save by deleting a file and making it again, so a change this fresh does not count.
  std::chrono::seconds patience = {};
  // Called for each path that loses versions. A failure ends the work.
  std::function<Status(const Retired&)> report = [](const Retired&) { return Ok(); };
  ProgressSink progress = IgnoreProgress;
};

// Durable when it returns. ENOENT if the key never existed.
StatusOr<Retired> Retire(Vault& vault, const Retention& retention,
                         const RetireOptions& options = {});
StatusOr<Retired> Retire(Engine& engine, const Retention& retention, const RetireOptions& options);

// The policy that a vault opened with `applies_retention` follows. At first it retires nothing.
StatusOr<Retention> GetStandingRetention(Engine& engine);
Status SetStandingRetention(Vault& vault, const Retention& retention);

}  // namespace cipherfs
