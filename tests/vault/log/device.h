#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tests/support/simulated_disk.h"
#include "tests/support/status_checks.h"
#include "tests/vault/keys/scratch_vault.h"
#include "vault/log/segment_log.h"

namespace cipherfs {

// An unlocked vault with an index that stays in memory. It is opened as often as a test likes.
class LogDevice {
 public:
  explicit LogDevice(const std::string& path, Disk& disk = SystemDisk())
      : owned_(UnlockedVault::Unlock(path, Pass("password"), {.disk = &disk}).value()),
        vault_(*owned_) {
    Rebuild();
  }
  explicit LogDevice(const UnlockedVault& vault) : vault_(vault) { Rebuild(); }

  void Close() {
    log_.reset();
    index_.reset();
  }
  // Starts a new log, and returns the payloads that CatchUp passes on.
  std::vector<std::string> Reopen() {
    log_ = SegmentLog::Open(vault_, *index_, ++last_log_).value();
    std::vector<std::string> payloads;
    EXPECT_OK(log_->CatchUp([&](const SegmentHeader& /*header*/, std::string_view payload) {
      payloads.emplace_back(payload);
      return Ok();
    }));
    return payloads;
  }
  // The same with an empty index.
  std::vector<std::string> Rebuild() {
    Close();
    const auto directory =
        AnchoredDirectory::Open(index_disk_, "/index", AnchoredDirectory::IfMissing::kCreate);
    index_ = Index::Open(*directory, vault_.local_key(), SystemRandom()).value();
    return Reopen();
  }

  void Commit(const SegmentLog::Sealed& segment) {
    EXPECT_OK(log_->Store(segment));
    for (auto& [key, value] : log_->NoteApplied(segment)) index_->Put(key, value);
  }
  SegmentLog::Sealed Write(std::string_view payload) {
    SegmentLog::Sealed segment = log_->Seal(payload).value();
    Commit(segment);
    return segment;
  }
  // Takes in another device's segment, and returns its payload.
  std::string Receive(const SegmentLog::Sealed& sent) {
    const SegmentLog::Fetched fetched = log_->Inspect(sent.digest, sent.bytes).value();
    EXPECT_OK(log_->Store(fetched.segment));
    for (auto& [key, value] : log_->NoteFetched(fetched.segment)) index_->Put(key, value);
    return fetched.payload;
  }
  SegmentLog& log() { return *log_; }

 private:
  SimulatedDisk index_disk_{1};
  std::unique_ptr<UnlockedVault> owned_;
  const UnlockedVault& vault_;
  std::unique_ptr<Index> index_;
  std::unique_ptr<SegmentLog> log_;
  LogId last_log_ = 0;
};

}  // namespace cipherfs
