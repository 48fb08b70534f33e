#pragma once

#include <absl/functional/function_ref.h>

#include "vault/content/map_page.h"
#include "vault/tree/records.pb.h"
#include "vault/types.h"

namespace cipherfs {

class Engine;

// The content of each file that shows at or beneath `top`. Holds no lock while it calls `visit`.
Status ForEachContentUnder(Engine& engine, NodeId top,
                           absl::FunctionRef<Status(NodeId, const pb::Content&)> visit);

// Uses no store, so it fails with kUnreachable if a page of the map is not here.
Status ForEachExtent(Engine& engine, const pb::Content& content,
                     absl::FunctionRef<Status(const Extent&)> visit);

}  // namespace cipherfs
