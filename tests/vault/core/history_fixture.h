#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cerrno>
#include <string>
#include <vector>

#include "tests/support/status_checks.h"
#include "tests/vault/core/model.h"
#include "tests/vault/core/simulated_vault.h"
#include "vault/history/deleted.h"
#include "vault/history/history.h"
#include "vault/history/restore.h"
#include "vault/history/snapshots.h"
#include "vault/maintenance/collect.h"
#include "vault/maintenance/retire.h"

namespace cipherfs {

using Texts = std::vector<std::string>;

// A vault edited by key, a second at a time. Whatever fails throws or fails the test.
class HistoryFixture : public testing::Test {
 protected:
  static constexpr int64_t kDay = 86'400;

  explicit HistoryFixture(const VaultOptions& options = {.use_threads = false})
      : vault_(1, options) {}

  void Pass(int64_t seconds) { vault_.clock().AdvanceSeconds(seconds); }
  Location At(const std::string& key) {
    const size_t name = key.rfind('/') + 1;
    return {vault_.Stat(key.substr(0, name)).value().node, key.substr(name)};
  }
  void Put(const std::string& key, std::string_view text) {
    Pass(1);
    ASSERT_OK(vault_.Put(key, text));
  }
  void Move(const std::string& from, const std::string& to) {
    Pass(1);
    ASSERT_OK(vault_->Rename(At(from), At(to)));
  }
  void Remove(const std::string& key) {
    Pass(1);
    const bool is_directory = S_ISDIR(vault_.Stat(key).value().mode);
    ASSERT_OK(is_directory ? vault_->RemoveDirectory(At(key)) : vault_->Unlink(At(key)));
  }
  void SaveLikeSed(const std::string& key, const std::string& text) {
    Put(key + ".tmp", text);
    Move(key + ".tmp", key);
  }
  void SaveLikeVim(const std::string& key, const std::string& text) {
    Move(key, key + "~");
    Put(key, text);
    Remove(key + "~");
  }
  // Content with the header of a SQLite database or WAL.
  static std::string MakeDatabase(std::string_view text) {
    return std::string("SQLite format 3") + '\0' + std::string(text);
  }
  static std::string MakeWal(std::string_view text) {
    return "\x37\x7f\x06\x82" + std::string(text);
  }
  Moment Snapshot(const std::string& name) {
    return {.snapshot = CreateSnapshot(*vault_, name).value().id};
  }

  std::string TextOf(NodeId file, const OpenOptions& options) {
    return ReadAll(*vault_->OpenFile(file, options).value()).value();
  }
  // The content of each version, which must not depend on the size of the pages.
  Texts History(const std::string& key) {
    const Texts all = History(key, kMaxPageEntries);
    EXPECT_EQ(History(key, 1), all);
    EXPECT_EQ(History(key, 2), all);
    return all;
  }
  Texts History(const std::string& key, size_t limit) {
    Texts texts;
    for (std::optional<std::string> token = ""; token;) {
      const StatusOr<HistoryPage> page = ListHistory(*vault_, key, limit, *token);
      if (PosixErrorOf(page.status()) == ENOENT) break;
      for (const HistoryEntry& entry : page.value().entries) {
        texts.push_back(TextOf(entry.file, {.version = entry.version}));
      }
      token = page->next;
    }
    return texts;
  }
  Texts Deleted(const std::string& key = "") {
    Texts keys;
    for (std::optional<std::string> token = ""; token;) {
      const KeyPage page = ListDeletedKey(*vault_, key, 2, *token).value();
      for (const KeyEntry& entry : page.entries) keys.push_back(entry.key);
      token = page.next;
    }
    return keys;
  }
  Texts Keys(const Moment& at = {}) {
    Texts keys;
    for (const TreeSummary all = Summarize(*vault_, at).value(); const auto& [key, what] : all) {
      if (!key.empty()) keys.push_back(key);
    }
    return keys;
  }
  uint64_t StoredBytes() { return vault_->GetStatus().value().stored_bytes; }

  SimulatedVault vault_;
};

}  // namespace cipherfs
