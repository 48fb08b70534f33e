#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <string>

#include "storage/index/index.h"
#include "tests/support/failure_checks.h"
#include "tests/support/fakes.h"
#include "tests/support/simulated_disk.h"
#include "vault/tree/transaction.h"
#include "vault/tree/tree.h"

namespace cipherfs {
namespace {

using RecordFiller = std::function<void(pb::Record&)>;

// Whether a new tree applies the record from a writer with `authority`.
StatusOr<bool> IsApplied(const RecordFiller& fill, const Authority& authority) {
  SimulatedDisk disk(1);
  SeededRandom random(1);
  const SecretKey key = random.NewKey();
  CFS_ASSIGN_OR_RETURN(
      const auto directory,
      AnchoredDirectory::Open(disk, "/index", AnchoredDirectory::IfMissing::kCreate));
  CFS_ASSIGN_OR_RETURN(const auto index, Index::Open(directory, key, random));
  CFS_ASSIGN_OR_RETURN(const auto tree, Tree::Open(*index, {}));
  pb::Record record;
  record.mutable_id()->set_time(100);
  record.mutable_id()->set_log(1);
  fill(record);
  std::string records;
  AppendRecord(record, records);
  CFS_RETURN_IF_ERROR(ApplyRecords(*tree, records, authority));
  return tree->totals().latest_time() == record.id().time();
}

TEST(AuthorizationTest, DefaultAuthorityCannotWriteAdminRecords) {
  const std::map<std::string, RecordFiller> admin_records = {
      {"Drop", [](pb::Record& record) { record.mutable_drop(); }},
      {"Condemnation", [](pb::Record& record) { record.mutable_condemnation(); }},
      {"EndCondemnation", [](pb::Record& record) { record.mutable_end_condemnation(); }},
      {"EndSnapshot", [](pb::Record& record) { record.mutable_end_snapshot(); }},
      {"Setting", [](pb::Record& record) { record.mutable_setting(); }},
      {"purge", [](pb::Record& record) { record.mutable_retire()->set_reason(pb::PURGED); }}};
  for (const auto& [name, fill] : admin_records) {
    EXPECT_FALSE(IsApplied(fill, {}).value()) << name;
    EXPECT_TRUE(IsApplied(fill, {.is_admin = true}).value()) << name;
  }
  EXPECT_TRUE(IsApplied([](pb::Record& record) { record.mutable_log_start(); }, {}).value());
}

TEST(AuthorizationTest, AdminCannotWriteInAnotherDevicesName) {
  const Authority admin{.is_admin = true, .device = VerifyingKey()};
  for (const char byte : {'\0', 'x'}) {
    const std::string author(VerifyingKey::kSize, byte);
    EXPECT_EQ(
        IsApplied([&](pb::Record& record) { record.mutable_answer()->set_author(author); }, admin)
            .value(),
        byte == '\0');
    EXPECT_EQ(
        IsApplied([&](pb::Record& record) { record.mutable_condemnation()->set_author(author); },
                  admin)
            .value(),
        byte == '\0');
  }
}

TEST(AuthorizationTest, RecordOfUnknownTypeIsAnError) {
  EXPECT_TRUE(FailsWith(IsApplied([](pb::Record&) {}, {.is_admin = true}), Failure::kDamage));
}

}  // namespace
}  // namespace cipherfs
