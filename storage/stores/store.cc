#include "storage/stores/store.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <utility>

#include "storage/stores/waiting.h"

namespace cipherfs {
namespace {

// A leading dot is left to temporary files, and FAT drops a trailing one.
bool IsName(absl::string_view name) {
  return !name.empty() && name.front() != '.' && name.back() != '.' &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789._-") == name.npos;
}

Status Admit(std::string_view key, const StoreCall& call) {
  if (Store::IsKey(key)) return CheckNotStopped(call.stop);
  return Fail(Failure::kBadInput,
              absl::StrCat("'", absl::CHexEscape(ToAbsl(key)), "' is not a key for a store"));
}

Status PastLimit(std::string_view key) {
  return Fail(Failure::kBadInput, absl::StrCat(ToAbsl(key), ": an object holds at most ",
                                               Store::kMaxObjectBytes, " bytes"));
}

}  // namespace

bool Store::IsKey(std::string_view text) {
  const auto names = absl::StrSplit(ToAbsl(text), '/');
  return !text.empty() && text.size() <= kMaxKeyBytes &&
         std::all_of(names.begin(), names.end(), IsName);
}

Store::Store(std::string name) : name_(std::move(name)) {}

Status Store::Put(std::string_view key, std::string_view bytes, const Digest& sha256,
                  const StoreCall& call) {
  CFS_RETURN_IF_ERROR(Admit(key, call));
  if (bytes.size() > kMaxObjectBytes) return PastLimit(key);
  return DoPut(key, bytes, sha256, call);
}

Store::ReadResult Store::Get(std::string_view key, MutableBytes out, const StoreCall& call) {
  CFS_RETURN_IF_ERROR(Admit(key, call));
  return DoGet(key, out, call);
}

Store::ReadResult Store::GetRange(std::string_view key, uint64_t offset, MutableBytes out,
                                  const StoreCall& call) {
  CFS_RETURN_IF_ERROR(Admit(key, call));
  if (offset > kMaxObjectBytes) return PastLimit(key);
  if (!out.empty()) return DoGetRange(key, offset, out, call);

  // HTTP cannot ask for an empty range.
  char ignored = 0;
  ReadResult result = DoGetRange(key, offset, {&ignored, 1}, call);
  if (result.ok() && result->has_value()) **result = 0;
  return result;
}

Status Store::List(std::string_view prefix, const Visitor& visit, const StoreCall& call) {
  if (!prefix.empty() && !(prefix.ends_with('/') && IsKey(prefix.substr(0, prefix.size() - 1)))) {
    return Fail(Failure::kBadInput, absl::StrCat("'", absl::CHexEscape(ToAbsl(prefix)),
                                                 "' is not a key followed by a slash"));
  }
  CFS_RETURN_IF_ERROR(CheckNotStopped(call.stop));
  return DoList(prefix, visit, call);
}

Status Store::Remove(std::string_view key, const StoreCall& call) {
  CFS_RETURN_IF_ERROR(Admit(key, call));
  return DoRemove(key, call);
}

Status Store::Unreachable(std::string_view cause) const {
  return Fail(Failure::kUnreachable,
              absl::StrCat("cannot use the store ", name_, ": ", ToAbsl(cause)));
}

Status Store::TooLarge(std::string_view key, size_t limit_bytes) const {
  return Damage(absl::StrCat(ToAbsl(key), " in the store ", name_, " is longer than its limit of ",
                             limit_bytes, " bytes"));
}

}  // namespace cipherfs
