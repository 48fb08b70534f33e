#pragma once

#include <string>

#include "storage/stores/store_url.h"
#include "tools/scale/disk_use.h"
#include "tools/scale/fixture_plan.h"
#include "vault/vault.h"

namespace cipherfs::scale {

// Where the parts of the million-file fixture are.
struct FixturePaths {
  Path root;

  Path source() const { return root / "source"; }
  // Each of the other nine members, from 1, as it was approved.
  Path approved(uint64_t member) const {
    return root / "approved" / absl::StrCat("device", member);
  }
  Path manifest() const { return root / "manifest.tsv"; }
  // The plan, the members, the frontier and the totals. Written last.
  Path summary() const { return root / "manifest.json"; }
};

// Makes the devices and the manifest, and publishes everything. Returns the summary.
StatusOr<Json> MakeFixture(const FixturePaths& paths, const FixturePlan& plan,
                           const StoreUrl& store);

// Fails unless each segment of `expected` is applied. The vault's own frontier may be later, since
// a device that fetches only the index registers.
Status CheckFrontier(Vault& vault, const Json& expected);
// Fails unless the files, versions, members, mtimes, heads and frontier are the manifest's.
Status CheckIndex(Vault& vault, const FixturePaths& paths);
// Fails unless no unit is missing, and every version has the manifest's digest.
Status CheckContent(Vault& vault, const FixturePaths& paths);

}  // namespace cipherfs::scale
