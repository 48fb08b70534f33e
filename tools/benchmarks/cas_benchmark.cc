// Times the transactions of the content-addressed store, in a new directory under $TMPDIR.

#include <benchmark/benchmark.h>

#include <memory>
#include <string>

#include "storage/cas/cas.h"
#include "tools/benchmarks/fixtures.h"

namespace cipherfs {
namespace {

// A store whose root is `depth` levels below a temporary directory.
class TemporaryStore {
 public:
  explicit TemporaryStore(int64_t depth) {
    std::string path = top_.path();
    for (int64_t level = 0; level < depth; ++level) path += "/level";
    auto root = AnchoredDirectory::Open(SystemDisk(), path, AnchoredDirectory::IfMissing::kCreate);
    cas_ = Cas::Open(std::move(root).value(), SystemRandom()).value();
  }

  Cas& cas() { return *cas_; }

 private:
  const TemporaryDirectory top_;
  std::unique_ptr<Cas> cas_;
};

std::unique_ptr<TemporaryStore> store;  // Shared by the threads of one run.

void MakeStore(const benchmark::State& state) {
  store = std::make_unique<TemporaryStore>(state.range(0));
}
void RemoveStore(const benchmark::State& /*state*/) { store.reset(); }

// Times `transaction` on a leaf that is already stored, one for each thread.
template <class Transaction>
void Measure(benchmark::State& state, Transaction transaction) {
  const RandomObject object(state.range(1));
  const LeafName name{.digest = store->cas().Put(object.view()).value()};
  while (state.KeepRunning()) {
    const Status status = transaction(store->cas(), name, object.view());
    if (!status.ok()) state.SkipWithError(status.ToString().c_str());
  }
}

// Removal, which keeps a long run from filling the disk, is not timed.
void Publish(benchmark::State& state) {
  Measure(state, [&](Cas& cas, const LeafName& name, std::string_view bytes) -> Status {
    state.PauseTiming();
    const Status removed = cas.Remove(name);
    state.ResumeTiming();
    CFS_RETURN_IF_ERROR(removed);
    CFS_ASSIGN_OR_RETURN(StagedLeaf staged, cas.Stage(name, bytes.size()));
    return cas.Publish(std::move(staged), bytes);
  });
  state.SetBytesProcessed(state.iterations() * state.range(1));
}

void Get(benchmark::State& state) {
  Measure(state, [](Cas& cas, const LeafName& name, std::string_view bytes) {
    return cas.Get(name, bytes.size()).status();
  });
  state.SetBytesProcessed(state.iterations() * state.range(1));
}

// It reads nothing, so this is mostly the cost of anchoring.
void Inspect(benchmark::State& state) {
  Measure(state, [](Cas& cas, const LeafName& name, std::string_view /*bytes*/) {
    return cas.Inspect(name, false).status();
  });
}

void InFreshStore(benchmark::internal::Benchmark* run) {
  run->ArgNames({"depth", "bytes"})->Setup(MakeStore)->Teardown(RemoveStore);
  run->UseRealTime()->Unit(benchmark::kMicrosecond);
}

constexpr int64_t kSmall = 4 * kKiB;
constexpr int64_t kMedium = kMiB;
constexpr int64_t kLarge = 16 * kMiB;

BENCHMARK(Publish)
    ->Apply(InFreshStore)
    ->ArgsProduct({{1, 16}, {kSmall, kMedium, kLarge}})
    ->ThreadRange(1, 4);
BENCHMARK(Get)->Apply(InFreshStore)->ArgsProduct({{1, 16}, {kSmall, kMedium, kLarge}});
BENCHMARK(Inspect)->Apply(InFreshStore)->ArgsProduct({{1, 4, 16, 64}, {kSmall}});

}  // namespace
}  // namespace cipherfs

BENCHMARK_MAIN();
