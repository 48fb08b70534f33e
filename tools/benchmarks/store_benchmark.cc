// Times transfers to and from the store that CIPHERFS_BENCHMARK_STORE names, beneath benchmark/.
// The CPU column is this process's alone.

#include <benchmark/benchmark.h>

#include <cstdlib>
#include <iostream>
#include <memory>
#include <string>

#include "storage/stores/open_store.h"
#include "tools/benchmarks/fixtures.h"

namespace cipherfs {
namespace {

constexpr size_t kPageBytes = RandomObject::kPageBytes;
constexpr size_t kPackBytes = 16 * kMiB;

void Require(const Status& status) {
  if (status.ok()) return;
  std::cerr << status.message() << "\n";
  std::_Exit(EXIT_FAILURE);
}

std::unique_ptr<Store> OpenNamedStore() {
  const auto url = StoreUrl::FromUser(ReadProcessVariable("CIPHERFS_BENCHMARK_STORE"));
  Require(Annotate(url.status(), "CIPHERFS_BENCHMARK_STORE"));
  std::unique_ptr<Store> store =
      OpenStore(*url, {.writer_id = "benchmark", .credentials = LoadS3Credentials()});
  Require(store->Create());
  return store;
}

// An object in the store, and its bytes.
class StoredObject {
 public:
  explicit StoredObject(size_t size) : object_(size) { Put(); }
  ~StoredObject() { Remove(); }

  void Put() { Require(store_->Put(kKey, object_.view(), sha256_)); }
  void Get() { Require(store_->Get(kKey, object_.bytes()).status()); }
  void GetPage() {
    const MutableBytes bytes = object_.bytes();
    Require(store_->GetRange(kKey, bytes.size() / 2, bytes.first(kPageBytes)).status());
  }
  void Remove() { Require(store_->Remove(kKey)); }

 private:
  static constexpr std::string_view kKey = "benchmark/object";

  const std::unique_ptr<Store> store_ = OpenNamedStore();
  RandomObject object_;
  const Digest sha256_ = Sha256::Of(object_.view());
};

void Put(benchmark::State& state) {
  StoredObject object(state.range(0));
  while (state.KeepRunning()) {
    state.PauseTiming();
    object.Remove();
    state.ResumeTiming();
    object.Put();
  }
  state.SetBytesProcessed(state.iterations() * state.range(0));
}

void Get(benchmark::State& state) {
  StoredObject object(state.range(0));
  while (state.KeepRunning()) object.Get();
  state.SetBytesProcessed(state.iterations() * state.range(0));
}

void GetPage(benchmark::State& state) {
  StoredObject object(kPackBytes);
  while (state.KeepRunning()) object.GetPage();
}

BENCHMARK(Put)->Arg(kPageBytes)->Arg(kPackBytes)->UseRealTime()->Unit(benchmark::kMillisecond);
BENCHMARK(Get)->Arg(kPageBytes)->Arg(kPackBytes)->UseRealTime()->Unit(benchmark::kMillisecond);
BENCHMARK(GetPage)->UseRealTime()->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace cipherfs

BENCHMARK_MAIN();
