#include "vault/sync/published_mark.h"

#include <algorithm>
#include <string>

#include "storage/crypto/sha256.h"

namespace cipherfs {

PublishedMark::PublishedMark(Settings& settings, const StoreUrl& store)
    : settings_(settings), name_("published_" + Sha256::Of(store.ToText()).Hex()) {}

PublishedMark::Value PublishedMark::Get() const {
  const std::string value = settings_.Get(name_).value_or(std::nullopt).value_or("");
  if (value.size() != 2 * sizeof(uint64_t)) return {};
  return {LoadBigEndian<uint64_t>(value.data()), LoadBigEndian<uint64_t>(&value[sizeof(uint64_t)])};
}

Status PublishedMark::Set(Value mark) {
  if (mark == Get()) return Ok();
  if (mark == Value()) return settings_.Remove(name_);
  std::string value;
  AppendBigEndian(mark.time, value);
  AppendBigEndian(mark.member_objects, value);
  return settings_.Set(name_, value);
}

Status PublishedMark::LowerBefore(uint64_t time) {
  if (time == 0) return Set({});
  Value mark = Get();
  mark.time = std::min(mark.time, time - 1);
  return Set(mark);
}

}  // namespace cipherfs
