#include "tools/scale/plain_store.h"

#include <absl/strings/str_replace.h>
#include <fcntl.h>

#include <fstream>

#include "storage/base/mutex.h"
#include "storage/base/worker_pool.h"
#include "tools/system/descriptor.h"
#include "vault/sync/sync.h"

namespace cipherfs::scale {
namespace {

StatusOr<std::unique_ptr<Store>> OpenPlainStore(const StoreUrl& url) {
  CFS_ASSIGN_OR_RETURN(const StoreOptions options, WithCredentials(url, {.writer_id = "scale"}));
  return OpenStore(url, options);
}

// Gives each of the transfers a buffer of the object's size.
Status TransferEach(const std::map<std::string, uint64_t>& objects,
                    const std::function<Status(const std::string&, MutableBytes)>& transfer) {
  Mutex mutex;
  Status failure;
  {
    WorkerPool workers(kTransferThreads);
    for (const auto& object : objects) {
      workers.Submit([&] {
        thread_local std::string buffer;
        buffer.resize(object.second);
        const Status status = transfer(object.first, buffer);
        const MutexLock lock(mutex);
        failure.Update(status);
      });
    }
  }
  return failure;
}

Status CopyAndSync(const Path& from, const Path& to) {
  std::filesystem::copy(from, to, std::filesystem::copy_options::recursive);
  return SyncDisk(to);
}

}  // namespace

StatusOr<StoreOptions> WithCredentials(const StoreUrl& url, StoreOptions options) {
  if (url.kind == StoreUrl::Kind::kS3) {
    CFS_ASSIGN_OR_RETURN(options.credentials, LoadS3Credentials());
  }
  return options;
}

StatusOr<uint64_t> CountStoreBytes(const StoreUrl& url) {
  CFS_ASSIGN_OR_RETURN(const auto store, OpenPlainStore(url));
  uint64_t bytes = 0;
  CFS_RETURN_IF_ERROR(store->List("", [&](std::string_view, uint64_t size) {
    bytes += size;
    return Ok();
  }));
  return bytes;
}

StatusOr<double> MeasureLink(const StoreUrl& url) {
  CFS_ASSIGN_OR_RETURN(const auto store, OpenPlainStore(url));
  std::string buffer(Store::kMaxObjectBytes, '\0');
  uint64_t bytes = 0;
  double seconds = 0;
  CFS_RETURN_IF_ERROR(store->List("", [&](std::string_view key, uint64_t size) {
    if (bytes >= 256 * kMiB) return Ok();
    const Stopwatch watch;
    Status read = store->Get(key, buffer).status();
    seconds += watch.seconds();
    bytes += size;
    return read;
  }));
  return static_cast<double>(bytes) / seconds;
}

Status EmptyStore(const StoreUrl& url) {
  CFS_ASSIGN_OR_RETURN(const auto store, OpenPlainStore(url));
  return store->List("", [&](std::string_view key, uint64_t) { return store->Remove(key); });
}

Status CopyToStore(const Path& from, const StoreUrl& store) {
  if (store.kind == StoreUrl::Kind::kDirectory) return CopyAndSync(from, store.path);
  CFS_ASSIGN_OR_RETURN(const auto plain, OpenPlainStore(store));
  return TransferEach(ListFiles(from), [&](const std::string& key, MutableBytes bytes) {
    if (!std::ifstream(from / key).read(bytes.data(), std::ssize(bytes)))
      return Wrong("cannot read " + key);
    // A pack is named by its digest, so this need not hash.
    const std::string digest = FromHex(absl::StrReplaceAll(key, {{"/", ""}})).value_or("");
    return plain->Put(key, View(bytes), Digest::From(digest).value_or(Digest()));
  });
}

Status CopyFromStore(const StoreUrl& store, const Path& to) {
  if (store.kind == StoreUrl::Kind::kDirectory) return CopyAndSync(store.path, to);
  CFS_ASSIGN_OR_RETURN(const auto plain, OpenPlainStore(store));
  std::map<std::string, uint64_t> objects;
  CFS_RETURN_IF_ERROR(plain->List("", [&](std::string_view key, uint64_t size) {
    objects.emplace(key, size);
    std::filesystem::create_directories((to / key).parent_path());
    return Ok();
  }));
  CFS_RETURN_IF_ERROR(
      TransferEach(objects, [&](const std::string& key, MutableBytes bytes) -> Status {
        CFS_RETURN_IF_ERROR(plain->Get(key, bytes).status());
        CFS_ASSIGN_OR_RETURN(const Descriptor file,
                             Descriptor::Open(to / key, O_WRONLY | O_CREAT, 0600));
        return WriteAll(file.get(), View(bytes), key);
      }));
  return SyncDisk(to);
}

}  // namespace cipherfs::scale
