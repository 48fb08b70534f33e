#pragma once

#include <optional>
#include <string>

#include "storage/base/status.h"
#include "storage/crypto/signature.h"
#include "vault/tree/tree.h"

namespace cipherfs {

// What the writer of some records may do. Only an admin can take anything out of history, but for
// what the same opening of the vault wrote. Other such records count for nothing.
struct Authority {
  // For records that were authorized when this device committed them, and never left it.
  static Authority ForCommittedRecords() { return {.is_admin = true}; }

  bool is_admin = false;
  LogId log = 0;
  // If given, the only device that the records may speak for.
  std::optional<VerifyingKey> device = {};
};

// Makes this device's records. They take effect at each Commit, and all that one transaction
// commits reaches the disk together or not at all.
class Transaction {
 public:
  // Committed records are appended to `output`, each after its length.
  Transaction(Tree& tree, LogId log, Timestamp now, std::string& output, bool is_admin);

  Tree& tree() const { return tree_; }
  Timestamp now() const { return now_; }
  // Unlink.operation, for the names that this transaction removes.
  uint32_t delete_operation() const { return delete_operation_; }
  void set_delete_operation(uint32_t operation) { delete_operation_ = operation; }
  // Sets Record.clock_skew_nanos for the records added from now on.
  void set_clock_skew_nanos(int64_t nanos) { clock_skew_nanos_ = nanos; }

  // The id that the next record will have, which is later than every record applied.
  RecordId next_id() const { return next_id_; }
  pb::Record& Add();
  pb::Record& Add(NodeId node);
  Status Commit();

  // Applies another opening's records, which add nothing to the output.
  Status ApplyForeign(std::string_view records, const Authority& authority);
  bool has_committed() const { return output_.size() > output_start_; }
  // Why a Commit failed, leaving the tree half changed.
  const Status& failure() const { return failure_; }

 private:
  Tree& tree_;
  const Timestamp now_;
  const bool is_admin_;
  std::string& output_;
  const size_t output_start_ = output_.size();
  RecordId next_id_;
  int64_t clock_skew_nanos_ = 0;
  uint32_t delete_operation_ = 0;
  google::protobuf::RepeatedPtrField<pb::Record> records_;
  Status failure_;
};

// These use the form in which a transaction writes records.
void AppendRecord(const pb::Record& record, std::string& records);
Status TakeRecord(std::string_view& records, pb::Record& first);
Status ApplyRecords(Tree& tree, std::string_view records, const Authority& authority);

}  // namespace cipherfs
