#pragma once

#include "storage/base/status.h"
#include "vault/merge/merge_queue.h"
#include "vault/types.h"

namespace cipherfs {

class ContentStore;
class OpenFiles;

// A conflict copy of a loose ref is itself a ref, but git ignores one of packed-refs or of a
// detached HEAD, and a loose ref from one device shadows a packed ref from another. If `location`
// is such a file or a reflog, this makes a ref for each commit of its sides that would otherwise
// be unreachable. The copies then become ordinary files, so that it happens only once.
// The caller must keep garbage collection from running. Returns whether it made records.
StatusOr<bool> MergeGitRefs(OpenFiles& files, ContentStore& contents, const Location& location);

// The same for a repository without reflogs, in which the shadowing causes no conflict: makes a ref
// for each new packed value that is hidden by a loose ref from before `arrival` by another device.
StatusOr<bool> MergeShadowedGitRefs(OpenFiles& files, ContentStore& contents, NodeId git_directory,
                                    const PackedRefsArrival& arrival);

}  // namespace cipherfs
