#include "vault/tree/acl.h"

#include <endian.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include <cstddef>
#include <cstring>

namespace cipherfs {
namespace {

constexpr size_t kHeaderBytes = sizeof(posix_acl_xattr_header);
constexpr size_t kEntryBytes = sizeof(posix_acl_xattr_entry);

}  // namespace

std::optional<Acl> Acl::Parse(std::string_view bytes) {
  if (bytes.size() % kEntryBytes != kHeaderBytes) return std::nullopt;
  posix_acl_xattr_header header{};
  std::memcpy(&header, bytes.data(), kHeaderBytes);
  if (le32toh(header.a_version) != POSIX_ACL_XATTR_VERSION) return std::nullopt;

  Acl acl(bytes);
  size_t mask = 0;
  for (size_t at = kHeaderBytes; at < bytes.size(); at += kEntryBytes) {
    posix_acl_xattr_entry entry{};
    std::memcpy(&entry, &bytes[at], kEntryBytes);
    const size_t bits = at + offsetof(posix_acl_xattr_entry, e_perm);
    const uint16_t tag = le16toh(entry.e_tag);
    if (tag == ACL_USER_OBJ) acl.owner_ = bits;
    if (tag == ACL_GROUP_OBJ) acl.group_ = bits;
    if (tag == ACL_MASK) mask = bits;
    if (tag == ACL_OTHER) acl.others_ = bits;
  }
  if (acl.owner_ == 0 || acl.group_ == 0 || acl.others_ == 0) return std::nullopt;
  if (mask != 0) acl.group_ = mask;
  return acl;
}

uint32_t Acl::permissions() const {
  const auto bits = [&](size_t at) { return static_cast<unsigned char>(bytes_[at]) & 7U; };
  return bits(owner_) << 6U | bits(group_) << 3U | bits(others_);
}

void Acl::SetPermissions(uint32_t permissions) {
  bytes_[owner_] = static_cast<char>(permissions >> 6U & 7U);
  bytes_[group_] = static_cast<char>(permissions >> 3U & 7U);
  bytes_[others_] = static_cast<char>(permissions & 7U);
}

bool Acl::is_extended() const { return bytes_.size() > kHeaderBytes + (3 * kEntryBytes); }

}  // namespace cipherfs
