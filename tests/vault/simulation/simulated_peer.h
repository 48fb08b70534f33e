#pragma once

#include <functional>
#include <memory>

#include "storage/stores/store.h"
#include "vault/vault.h"

namespace cipherfs {

// A connection from the device `client` to the vault that `get_server` returns at each call,
// without sockets. A call fails unless `is_connected`, and the server knows the client as a member.
std::unique_ptr<Store> ConnectToPeer(std::function<Vault&()> get_server, const VerifyingKey& client,
                                     std::function<bool()> is_connected);

}  // namespace cipherfs
