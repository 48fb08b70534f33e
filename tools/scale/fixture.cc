#include "tools/scale/fixture.h"

#include <atomic>
#include <fstream>

#include "tools/scale/device.h"
#include "tools/scale/generator.h"
#include "tools/scale/manifest.h"
#include "vault/new_vault.h"
#include "vault/sync/sync.h"

namespace cipherfs::scale {
namespace {

// Stands still until it is set, so that a write that takes minutes is still one version.
class InjectedClock final : public Clock {
 public:
  Timestamp Now() override {
    const int64_t now = milliseconds;
    return {now / 1000, static_cast<uint32_t>(now % 1000 * 1'000'000)};
  }
  int64_t MonotonicNanos() override { return milliseconds * 1'000'000; }

  std::atomic<int64_t> milliseconds = 1'700'000'000'000;
};

class Writer {
 public:
  // The members must have been approved at the clock's present time.
  Writer(Vault& vault, InjectedClock& clock, const FixturePlan& plan, const Path& manifest)
      : vault_(vault),
        clock_(clock),
        plan_(plan),
        first_time_(clock.milliseconds + 1),
        manifest_(manifest) {}

  Status WriteAll() {
    CFS_ASSIGN_OR_RETURN(top_, FindOrCreate({kRootNode, "d"}, S_IFDIR | 0777));
    for (uint64_t file = 0; file < plan_.files; ++file) {
      for (uint64_t version = 0; version < FixturePlan::OlderVersionsOf(file); ++version)
        CFS_RETURN_IF_ERROR(Write(file, version));
    }
    for (uint64_t file = 0; file < plan_.files; ++file)
      CFS_RETURN_IF_ERROR(Write(file, FixturePlan::OlderVersionsOf(file)));
    return manifest_.flush() ? vault_.Sync() : Wrong("cannot write the manifest");
  }

  uint64_t CountCompressedBytes() { return compressed_.Finish(); }

 private:
  StatusOr<NodeId> FindOrCreate(const Location& location, uint32_t mode) {
    CFS_ASSIGN_OR_RETURN(std::optional<Attributes> found,
                         vault_.Lookup(location.directory, location.name));
    if (!found) {
      CFS_ASSIGN_OR_RETURN(found, vault_.Create(location, {.mode = mode}));
    }
    return found->node;
  }

  Status Write(uint64_t file, uint64_t version) {
    ManifestLine line{.order = writes_++,
                      .key = FixturePlan::KeyOf(file),
                      .seed = Generator::SeedOf(file, version),
                      .size = plan_.SizeOf(file, version),
                      .is_head = version == FixturePlan::OlderVersionsOf(file)};
    clock_.milliseconds = line.mtime_ms = first_time_ + static_cast<int64_t>(line.order);
    const Location directory{top_, Path(line.key).parent_path().filename()};
    CFS_ASSIGN_OR_RETURN(const NodeId parent, FindOrCreate(directory, S_IFDIR | 0777));
    CFS_ASSIGN_OR_RETURN(line.file,
                         FindOrCreate({parent, FixturePlan::NameOf(file)}, S_IFREG | 0666));

    CFS_ASSIGN_OR_RETURN(const auto handle, vault_.OpenFile(line.file, {.write = true}));
    if (version > 0) CFS_RETURN_IF_ERROR(handle->Resize(0));
    Generator generator(file, version, line.size);
    for (size_t size = 0; (size = generator.Read(buffer_)) > 0;) {
      compressed_.Add({buffer_.data(), size});
      CFS_RETURN_IF_ERROR(handle->Write(handle->size(), {buffer_.data(), size}));
    }
    CFS_RETURN_IF_ERROR(handle->Close());
    CFS_ASSIGN_OR_RETURN(const Attributes saved, vault_.GetAttributes(line.file));
    line.version = saved.version.value();
    line.sha256 = generator.Finish().Hex();
    manifest_ << line.ToText();
    return Ok();
  }

  Vault& vault_;
  InjectedClock& clock_;
  const FixturePlan& plan_;
  const int64_t first_time_;
  std::ofstream manifest_;
  NodeId top_;
  uint64_t writes_ = 0;
  std::string buffer_ = std::string(Generator::kBufferBytes, '\0');
  CompressedSize compressed_;
};

}  // namespace

StatusOr<Json> MakeFixture(const FixturePaths& paths, const FixturePlan& plan,
                           const StoreUrl& store) {
  InjectedClock clock;
  CFS_RETURN_IF_ERROR(CreateVault(paths.source().native(), SharedPassword(),
                                  {.device_name = "source"}, {.clock = &clock})
                          .status());
  std::filesystem::create_directory(paths.approved(1).parent_path());
  return WithVault(paths.source(), {.clock = &clock}, [&](Vault& vault) -> StatusOr<Json> {
    CFS_RETURN_IF_ERROR(AddStore(vault, store));
    for (uint64_t member = 1; member < FixturePlan::kMembers; ++member) {
      const bool is_full = member < FixturePlan::kFullMembers;
      CFS_RETURN_IF_ERROR(
          AddMember(vault, paths.approved(member),
                    is_full ? std::nullopt : std::optional(FixturePlan::kReadCacheBytes)));
    }
    const Stopwatch watch;
    Writer writer(vault, clock, plan, paths.manifest());
    CFS_RETURN_IF_ERROR(writer.WriteAll());
    const double write_seconds = watch.seconds();
    CFS_ASSIGN_OR_RETURN(const SyncSummary sent, SyncVault(vault));
    CFS_ASSIGN_OR_RETURN(const VaultStatus status, vault.GetStatus());
    return Json{{"files", plan.files},
                {"content_divisor", plan.divisor},
                {"store", store.ToText()},
                {"versions", plan.CountVersions()},
                {"source_plaintext_bytes", plan.CountBytes()},
                {"compressed_plaintext_bytes", writer.CountCompressedBytes()},
                {"tag_and_padding_bytes", status.stored_bytes - plan.CountBytes()},
                {"members", DescribeMembers(vault)},
                {"frontier", status.frontier},
                {"write_seconds", write_seconds},
                {"publish_seconds", watch.seconds() - write_seconds},
                {"wire_bytes", sent.sent_bytes}};
  });
}

}  // namespace cipherfs::scale
