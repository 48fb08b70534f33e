#pragma once

#include <absl/functional/function_ref.h>

#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "storage/base/mutex.h"
#include "vault/content/content_store.h"
#include "vault/content/dirty_buffer.h"
#include "vault/content/prefetcher.h"

namespace cipherfs {

// A file's content as a version stores it.
struct StoredContent {
  uint64_t size = 0;
  uint64_t data_bytes = 0;  // The size less its holes.
  std::string map = {};     // The root page.
  // Extents appended after the map's last. Keeping a few here spares most appends a new page.
  std::string tail = {};
};

// What has been sealed since the last draft, to be laid over the drafts before it.
struct ContentDraft {
  StoredContent content;  // Its map counts only if `restarts`.
  bool restarts = false;
  std::string changes;  // A leaf page, in which extents may be holes, and a pb::DraftChanges.
};

// The bytes of an open file, in four layers. From the top: the buffer that takes writes, buffers
// being sealed, sealed changes, and the map of the version that was opened.
//
// Reading is thread-safe. The owner serialises the calls that change the file or seal it.
class FileContent : public std::enable_shared_from_this<FileContent> {
 public:
  // Unless `content` is empty, the caller must be a Carrier from before it found it.
  static StatusOr<std::shared_ptr<FileContent>> Open(ContentStore& store,
                                                     const StoredContent& content);
  FileContent(ContentStore& store, const StoredContent& content, MapPage root);
  ~FileContent();

  uint64_t size() const { return size_; }
  uint64_t data_bytes() const { return data_bytes_; }
  Prefetcher& prefetcher() { return prefetcher_; }

  // Returns less than out.size() only at the end of the file.
  StatusOr<size_t> Read(uint64_t offset, MutableBytes out, IfAbsent if_absent = IfAbsent::kFetch);
  // The first offset from `offset` on that holds data, or a hole; the size if there is none.
  StatusOr<uint64_t> Seek(uint64_t offset, bool data);

  Status Write(uint64_t offset, std::string_view bytes);
  Status Resize(uint64_t size);
  // Makes [begin, end) hold `extents`, which lie within it, and holes between them. Grows the file
  // to `end`. The caller must be a Carrier from before it took the extents.
  Status Replace(uint64_t begin, uint64_t end, const std::vector<Extent>& extents);
  // The extents of [begin, end). If there are very many, lowers `end` and returns the first.
  StatusOr<std::vector<Extent>> ShareExtents(uint64_t begin, uint64_t& end);

  // Both seal everything written so far. A failure loses nothing, and they can be called again.
  StatusOr<ContentDraft> TakeDraft();
  StatusOr<StoredContent> Store();
  // Like TakeDraft, but copies the dirty buffer's new bytes into the draft and leaves the buffer
  // open, so that the draft splits no unit. It seals instead if the buffer is mostly being
  // overwritten, or if the sealed layers alone are no state that the file has had.
  StatusOr<ContentDraft> TakeBufferedDraft();
  // Call after each change. Notes the last state in which no buffer was partly filled, as of
  // `time`. TakeSealedDraft can return it once the full buffers are sealed.
  void MarkUnitBoundary(int64_t time) CFS_EXCLUDES(mutex_);
  struct SealedDraft {
    ContentDraft draft;
    int64_t time = 0;  // The draft lacks the changes made after this time.
  };
  // Returns a draft of the newest state that is marked and sealed, if its time is after `min_time`.
  // Unlike TakeDraft, it neither waits for sealing nor splits the unit that is being written.
  std::optional<SealedDraft> TakeSealedDraft(int64_t min_time) CFS_EXCLUDES(mutex_);
  // Whether a state that was marked after `min_time` is still being sealed.
  bool IsSealingStateAfter(int64_t min_time) CFS_EXCLUDES(mutex_);
  // Before any other change.
  Status ApplyDraft(const ContentDraft& draft);

  // Once the drafts so far will not be needed after a crash.
  void ForgetDrafts() CFS_EXCLUDES(mutex_);

  // What a collector must keep for this file and its drafts. On any thread.
  struct Holdings {
    std::vector<std::shared_ptr<const MapPage>> roots;
    std::vector<UnitTag> units;

    void Add(const ExtentChanges& changes);
  };
  Holdings holdings() CFS_EXCLUDES(mutex_);

  // For ContentStore, on any thread.
  struct Backlog {
    size_t open_bytes = 0;
    bool is_sealing = false;
    Status failure;
  };
  Backlog backlog() CFS_EXCLUDES(mutex_);
  void SealInBackground() CFS_EXCLUDES(mutex_);

 private:
  struct MarkedState {
    // The time of a state that TakeSealedDraft must not return.
    static constexpr int64_t kObsolete = std::numeric_limits<int64_t>::min();

    uint64_t size = 0;
    uint64_t data_bytes = 0;
    std::optional<int64_t> time = {};  // Absent until the change that reached it has ended.
  };
  struct Sealing {
    DirtyBuffer buffer;
    std::optional<StatusOr<ExtentChanges>> result = {};  // Absent while a thread works on it.
    std::optional<MarkedState> state_after = {};
  };
  enum class Holds : uint8_t { kHole, kUnit, kDirtyBytes };
  struct Piece {
    Holds holds = Holds::kHole;
    UnitSlice slice = {};

    static Piece Of(const UnitSlice& slice) {
      return {slice.unit ? Holds::kUnit : Holds::kHole, slice};
    }
    Piece Advanced(uint64_t bytes) const { return {holds, slice.Advanced(bytes)}; }
    friend bool operator==(const Piece&, const Piece&) = default;
  };
  using PieceVisitor = absl::FunctionRef<Status(uint64_t begin, uint64_t end, const Piece&)>;

  // Visits all of [begin, end) in order. Copies dirty bytes to `dirty_out`, if given, which stands
  // for `begin`.
  Status ForEachPiece(uint64_t begin, uint64_t end, char* dirty_out, PieceVisitor visit,
                      IfAbsent if_absent = IfAbsent::kFetch) CFS_EXCLUDES(mutex_);
  StatusOr<uint64_t> CountData(uint64_t begin, uint64_t end) CFS_EXCLUDES(mutex_);

  // Returns whether the bytes completed a buffer.
  StatusOr<bool> WriteWithinUnit(uint64_t offset, std::string_view bytes) CFS_EXCLUDES(mutex_);
  Status Overlay(uint64_t begin, uint64_t end, const std::vector<Extent>& extents)
      CFS_EXCLUDES(mutex_);
  void AddChanges(const ExtentChanges& changes) CFS_REQUIRES(mutex_);
  void MarkStateIfNoOpenBuffer() CFS_REQUIRES(mutex_);
  // The layers must hold no dirty bytes.
  void MarkSavedState() CFS_REQUIRES(mutex_);
  Status RestoreBuffer(std::string_view changes) CFS_REQUIRES(mutex_);
  ContentDraft TakeDraftOfChanges(uint64_t size, uint64_t data_bytes) CFS_REQUIRES(mutex_);
  std::shared_ptr<Sealing> CloseBuffer() CFS_EXCLUDES(mutex_);
  void Seal(Sealing& sealing) CFS_EXCLUDES(mutex_);
  // Waits for the buffers being sealed, and gives each that failed one more try.
  Status FinishSealing() CFS_EXCLUDES(mutex_);
  Status SealAll() CFS_EXCLUDES(mutex_);
  // Keeps memory bounded, and reports a failure to seal.
  Status CatchUp() CFS_EXCLUDES(mutex_);
  Status FoldChanges() CFS_EXCLUDES(mutex_);
  bool ChangesAreAShortTail() CFS_EXCLUDES(mutex_);

  ContentStore& store_;
  Prefetcher prefetcher_;
  std::atomic<uint64_t> size_;
  std::atomic<uint64_t> data_bytes_;

  Mutex mutex_;  // Never held during I/O or while waiting for memory.
  CondVar sealed_;
  DirtyBuffer open_ CFS_GUARDED_BY(mutex_);
  bool last_buffer_was_full_ CFS_GUARDED_BY(mutex_) = false;
  uint64_t last_buffer_end_ CFS_GUARDED_BY(mutex_) = kNoEnd;
  std::vector<std::shared_ptr<Sealing>> sealing_ CFS_GUARDED_BY(mutex_);  // Oldest first.
  ExtentChanges changes_ CFS_GUARDED_BY(mutex_);
  std::shared_ptr<const MapPage> root_ CFS_GUARDED_BY(mutex_);
  // Set while `root_` and `changes_` alone are a state that the file has had.
  std::optional<MarkedState> sealed_state_ CFS_GUARDED_BY(mutex_);
  // The changes since the last draft; absent if the next draft must stand alone.
  std::optional<ExtentChanges> undrafted_ CFS_GUARDED_BY(mutex_);
  // The size of the buffers' bytes in the drafts since the last one that stood alone.
  size_t chain_buffer_bytes_ CFS_GUARDED_BY(mutex_) = 0;
  Holdings drafted_ CFS_GUARDED_BY(mutex_);  // The layers may have let go of these since.
};

}  // namespace cipherfs
