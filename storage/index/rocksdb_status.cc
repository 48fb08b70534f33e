#include "storage/index/rocksdb_status.h"

#include <absl/strings/str_cat.h>

#include <cerrno>
#include <charconv>
#include <string>

namespace cipherfs {
namespace {

// RocksDB changes codes on the way up (a failed stat comes out as Corruption) but keeps messages,
// so that is where the errno travels: "<errno N>ACTION</errno>".
constexpr std::string_view kOpeningTag = "<errno ";
constexpr std::string_view kClosingTag = "</errno>";

// A SystemError's message without the errno's description, which SystemError() will add again.
std::string_view ActionOf(const Status& status) {
  const std::string_view message = MessageOf(status);
  return message.substr(0, message.rfind(": "));
}

}  // namespace

rocksdb::IOStatus ToRocksDb(const Status& status) {
  if (status.ok()) return rocksdb::IOStatus::OK();
  const std::optional<int> error = SystemErrorOf(status);
  if (error == ENOENT) return rocksdb::IOStatus::PathNotFound(MessageOf(status));
  // ELOOP is a link in place of a file.
  if (!error || error == ELOOP) return rocksdb::IOStatus::Corruption(MessageOf(status));
  return rocksdb::IOStatus::IOError(absl::StrCat(ToAbsl(kOpeningTag), *error, ">",
                                                 ToAbsl(ActionOf(status)), ToAbsl(kClosingTag)));
}

Status FromRocksDb(const rocksdb::Status& status) {
  if (status.ok()) return Ok();
  const std::string text = status.ToString();
  const size_t tag = text.find(kOpeningTag);
  if (tag == std::string::npos) return Damage(absl::StrCat("the index is damaged: ", text));

  std::string_view rest = std::string_view(text).substr(tag + kOpeningTag.size());
  int error = EIO;
  std::from_chars(rest.begin(), rest.end(), error);
  rest.remove_prefix(rest.find('>') + 1);
  return SystemError(error, rest.substr(0, rest.find(kClosingTag)));
}

}  // namespace cipherfs
