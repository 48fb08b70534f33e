#pragma once

#include "storage/base/status.h"
#include "tools/service/service.pb.h"
#include "vault/paths/transfer.h"

namespace cipherfs {

inline Timestamp FromRpc(const rpc::Time& time) { return {time.seconds(), time.nanos()}; }
inline rpc::Time ToRpc(Timestamp time) {
  rpc::Time result;
  result.set_seconds(time.seconds);
  result.set_nanos(time.nanos);
  return result;
}

struct Streams {
  ByteSource input = {};
  ByteSink output = {};
};

// A vault as commands see it. LocalService does the work. DaemonClient carries any call to the
// LocalService of a daemon without knowing what it means, so a new operation is a message in
// service.proto and a handler that local_service.cc calls.
class Service {
 public:
  virtual ~Service() = default;

  // `streams` must have those that the operation uses. If one fails, so does the call, with that
  // failure, and the vault is left as it was.
  virtual StatusOr<rpc::Response> Call(const rpc::Request& request, const Streams& streams) = 0;
};

}  // namespace cipherfs
