#include "vault/partial/pins.h"

#include <algorithm>

#include "vault/paths/key.h"
#include "vault/tree/fold.h"
#include "vault/tree/names.h"
#include "vault/tree/nodes.h"
#include "vault/tree/rows.h"
#include "vault/tree/tree.h"

namespace cipherfs {
namespace {

// For each pin: node (16) | key | NUL.
constexpr std::string_view kPinsSetting = "pins";

}  // namespace

StatusOr<Pins> ReadPins(const Settings& settings) {
  CFS_ASSIGN_OR_RETURN(const std::optional<std::string> stored, settings.Get(kPinsSetting));
  Pins pins;
  for (std::string_view rest = stored ? std::string_view(*stored) : ""; !rest.empty();) {
    const size_t end = rest.find('\0', rows::kIdBytes);
    if (end == std::string_view::npos) return Damage("the list of pins is malformed");
    pins.emplace(rest.substr(rows::kIdBytes, end - rows::kIdBytes), rows::LoadId<NodeId>(rest));
    rest.remove_prefix(end + 1);
  }
  return pins;
}

Status WritePins(Settings& settings, const Pins& pins) {
  std::string stored;
  for (const auto& [key, node] : pins)
    stored.append(rows::Encoded(node)).append(key).push_back('\0');
  return settings.Set(kPinsSetting, stored);
}

StatusOr<std::optional<PinTarget>> TargetOfPin(Tree& tree, const std::string& key,
                                               NodeId last_seen) {
  CFS_ASSIGN_OR_RETURN(const auto names, SplitKey(key));
  std::optional<Resident> reached = Resident{.id = kRootNode, .is_directory = true};
  for (const std::string_view name : names) {
    if (reached && !reached->is_directory) reached.reset();
    if (!reached) break;
    CFS_ASSIGN_OR_RETURN(reached, Resolve(tree, reached->id, name));
  }
  if (reached) return PinTarget{reached->id, key};

  const StatusOr<NodeView> view = ViewNode(tree, last_seen);
  if (!PosixErrorOf(view.status())) CFS_RETURN_IF_ERROR(view.status());
  if (!view.ok() || !view->is_shown()) return std::nullopt;
  CFS_ASSIGN_OR_RETURN(std::string path, PathOf(tree, last_seen));
  return PinTarget{last_seen, std::move(path)};
}

}  // namespace cipherfs
