// Times the past through the library, in new vaults under $TMPDIR. Each is opened again before it
// is timed, so that rows come from RocksDB and not from the buffer of changes.

#include <benchmark/benchmark.h>

#include <memory>
#include <stdexcept>
#include <string>

#include "tools/benchmarks/fixtures.h"
#include "vault/history/history.h"
#include "vault/history/snapshots.h"
#include "vault/maintenance/collect.h"
#include "vault/maintenance/retire.h"
#include "vault/new_vault.h"
#include "vault/vault.h"

namespace cipherfs {
namespace {

constexpr size_t kPageEntries = 256;

void Must(const Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(MessageOf(status)));
}

class TemporaryVault {
 public:
  TemporaryVault() {
    Must(CreateVault(top_.path(), password_, {.password_cost = kCheapestArgon2Cost}).status());
    Reopen();
  }

  Vault& operator*() { return *vault_; }
  Vault* operator->() { return vault_.get(); }

  void Reopen() {
    vault_.reset();
    vault_ = Vault::Open(UnlockedVault::Unlock(top_.path(), password_).value()).value();
  }
  // Saves 4 KiB that no other version has.
  void Save(const std::string& name) {
    std::optional<Attributes> file = vault_->Lookup(kRootNode, name).value();
    if (!file) file = vault_->Create({kRootNode, name}, {}).value();
    std::string bytes = std::to_string(++saves_);
    bytes.resize(4 * kKiB);
    Must(vault_->OpenFile(file->node, {.write = true}).value()->Write(0, bytes));
  }
  void SaveMany(int64_t files) {
    for (int64_t i = 0; i < files; ++i) Save(std::to_string(i));
  }

 private:
  const TemporaryDirectory top_;
  const Password password_ = Password::Parse("benchmark").value();
  std::unique_ptr<Vault> vault_;
  uint64_t saves_ = 0;
};

void HistoryPage(benchmark::State& state) {
  TemporaryVault vault;
  vault.SaveMany(100'000);
  for (int i = 0; i < 770; ++i) {
    vault.Save(state.range(0) != 0 ? "temporary" : "file");
    if (state.range(0) != 0) Must(vault->Rename({kRootNode, "temporary"}, {kRootNode, "file"}));
  }
  vault.Reopen();
  std::string token;
  for ([[maybe_unused]] auto _ : state) {
    token = ListHistory(*vault, "file", kPageEntries, token).value().next.value_or("");
  }
}
BENCHMARK(HistoryPage)->ArgName("renamed_over")->Arg(0)->Arg(1)->Iterations(400);

// In a directory of 100,000 files: as it is, in a snapshot, or there after every file has changed.
Moment PrepareDirectory(TemporaryVault& vault, int64_t view) {
  vault.SaveMany(100'000);
  Moment moment;
  if (view > 0) moment.snapshot = CreateSnapshot(*vault, "snapshot").value().id;
  if (view > 1) vault.SaveMany(100'000);
  vault.Reopen();
  return moment;
}

void Lookup(benchmark::State& state) {
  TemporaryVault vault;
  const Moment moment = PrepareDirectory(vault, state.range(0));
  uint64_t next = 0;
  for ([[maybe_unused]] auto _ : state) {
    next = (next + 7919) % 100'000;
    benchmark::DoNotOptimize(
        vault->Lookup(kRootNode, std::to_string(next), moment).value().value());
  }
}
BENCHMARK(Lookup)->ArgName("view")->DenseRange(0, 2)->Iterations(100'000);

void ListPage(benchmark::State& state) {
  TemporaryVault vault;
  const Moment moment = PrepareDirectory(vault, state.range(0));
  std::string after;
  for ([[maybe_unused]] auto _ : state) {
    const auto entries = vault->List(kRootNode, after, kPageEntries, moment).value();
    after = entries.size() == kPageEntries ? entries.back().position : "";
  }
}
BENCHMARK(ListPage)->ArgName("view")->DenseRange(0, 2)->Iterations(800);

void ListAfterFilesCameAndWent(benchmark::State& state) {
  TemporaryVault vault;
  vault.SaveMany(state.range(0));
  for (int64_t i = 0; i < state.range(1); ++i) vault.Save("stays" + std::to_string(i));
  for (int64_t i = 0; i < state.range(0); ++i) Must(vault->Unlink({kRootNode, std::to_string(i)}));
  vault.Reopen();
  for ([[maybe_unused]] auto _ : state) {
    benchmark::DoNotOptimize(vault->List(kRootNode, "", kPageEntries).value());
  }
}
BENCHMARK(ListAfterFilesCameAndWent)
    ->ArgNames({"went", "stay"})
    ->ArgsProduct({{0, 100'000}, {0, 10}})
    ->Iterations(2000);

void Snapshot(benchmark::State& state) {
  TemporaryVault vault;
  vault.SaveMany(state.range(0));
  vault.Reopen();
  for ([[maybe_unused]] auto _ : state) Must(CreateSnapshot(*vault, std::nullopt).status());
}
BENCHMARK(Snapshot)->ArgName("files")->Arg(10)->Arg(100'000)->Iterations(20)->UseRealTime();

// 100,000 versions, whose packs also hold the versions of as many files that stay.
void RetireOrCollect(benchmark::State& state) {
  TemporaryVault vault;
  for (int i = 0; i < 100'000; ++i) {
    vault.Save("old" + std::to_string(i % 1000));
    vault.Save(std::to_string(i));
  }
  for (int i = 0; i < 1000; ++i) vault.Save("old" + std::to_string(i));
  if (state.range(0) != 0) Must(Retire(*vault, {.keep_last = 1}).status());
  vault.Reopen();
  for ([[maybe_unused]] auto _ : state) {
    Must(state.range(0) != 0 ? Collect(*vault).status()
                             : Retire(*vault, {.keep_last = 1}).status());
  }
}
BENCHMARK(RetireOrCollect)->ArgName("collect")->Arg(0)->Arg(1)->Iterations(1)->UseRealTime();

}  // namespace
}  // namespace cipherfs

BENCHMARK_MAIN();
