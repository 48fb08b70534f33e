#include "tools/control/address.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <set>

#include "storage/crypto/random.h"
#include "storage/crypto/sha256.h"

namespace cipherfs {
namespace {

std::string UserPrefix() { return absl::StrCat("cipherfs/", geteuid(), "/"); }

// Calls bind or connect.
int WithAddress(int (*call)(int, const sockaddr*, socklen_t), int socket, std::string_view name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = name.copy(&address.sun_path[1], sizeof(address.sun_path) - 1);
  return call(socket, reinterpret_cast<const sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + 1 + length);
}

StatusOr<Descriptor> NewSocket(int flags) {
  return Descriptor::Adopt(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0),
                           "cannot make a control socket");
}

// A set, because accepted connections are listed under their listener's name.
StatusOr<std::set<std::string>> NamesWith(std::string_view tag) {
  CFS_ASSIGN_OR_RETURN(const std::string table, ReadToEnd("/proc/net/unix"));
  const std::string start = " @" + UserPrefix();
  const std::string wanted = "/" + std::string(tag) + "/";
  std::set<std::string> names;
  for (const absl::string_view line : absl::StrSplit(table, '\n')) {
    const size_t at = line.find(start);
    if (at != absl::string_view::npos && line.find(wanted, at) != absl::string_view::npos) {
      names.emplace(line.substr(at + 2));
    }
  }
  return names;
}

}  // namespace

StatusOr<std::string> DirectoryTag(const std::string& vault_directory) {
  struct stat found{};
  if (stat(vault_directory.c_str(), &found) != 0) {
    return SystemError(errno, "cannot look up " + vault_directory);
  }
  return absl::StrCat(absl::Hex(found.st_dev), "-", absl::Hex(found.st_ino));
}

std::string MountTag(std::string_view source) { return Sha256::Of(source).Hex().substr(0, 24); }

StatusOr<Descriptor> Listen(std::string_view directory_tag, std::string_view mount_tag) {
  std::array<char, 8> random{};
  SystemRandom().Fill(random);
  const std::string name = absl::StrCat(UserPrefix(), ToAbsl(directory_tag), "/", ToAbsl(mount_tag),
                                        "/", ToHex(View(random)));
  CFS_ASSIGN_OR_RETURN(Descriptor listener, NewSocket(0));
  if (WithAddress(bind, listener.get(), name) != 0 || listen(listener.get(), SOMAXCONN) != 0) {
    return SystemError(errno, "cannot listen on the control socket");
  }
  return listener;
}

StatusOr<std::vector<Descriptor>> ConnectToTag(std::string_view tag) {
  CFS_ASSIGN_OR_RETURN(const std::set<std::string> names, NamesWith(tag));
  std::vector<Descriptor> connections;
  for (const std::string& name : names) {
    // Non-blocking until the peer is known, or another user's full backlog could hold this up.
    CFS_ASSIGN_OR_RETURN(Descriptor connection, NewSocket(SOCK_NONBLOCK));
    if (WithAddress(connect, connection.get(), name) == 0 && PeerIsSameUser(connection.get())) {
      fcntl(connection.get(), F_SETFL, 0);
      connections.push_back(std::move(connection));
    }
  }
  return connections;
}

bool PeerIsSameUser(int socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

}  // namespace cipherfs
