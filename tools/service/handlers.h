#pragma once

#include "tools/service/service.h"
#include "vault/sync/sync.h"

// The operations of LocalService that have files of their own.
namespace cipherfs {

template <class Request>
NewCredentials CredentialsOf(const Request& request) {
  if (!request.has_credentials()) return std::nullopt;
  const rpc::Credentials& given = request.credentials();
  return S3Credentials{given.access_key_id(), given.secret_access_key(), given.session_token()};
}

// history_handlers.cc
StatusOr<rpc::Response> Handle(Vault& vault, const rpc::History& request);
StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Restore& request, const ByteSink& output);
StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Snapshot& request);

// tree_handlers.cc
StatusOr<rpc::Response> Handle(Vault& vault, const rpc::PutTree& request, const ByteSource& input);
StatusOr<rpc::Response> Handle(Vault& vault, const rpc::GetTree& request, const ByteSink& output);

// space_handlers.cc
StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Retire& request, const ByteSink& output);
StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Purge& request, const ByteSink& output);
StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Collect& request, const ByteSink& output);
Status AddHistoryToReport(Vault& vault, bool measure, const ByteSink& output, rpc::Report& report);

// sync_handlers.cc
StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Sync& request, const ByteSink& output);
StatusOr<rpc::Response> Handle(Vault& vault, const rpc::ChangeStores& request);
StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Invite& request);
StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Approve& request);
StatusOr<rpc::Response> Handle(Vault& vault, const rpc::ListMembers& request);
StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Revoke& request);
StatusOr<rpc::Response> Handle(Vault& vault, const rpc::Keep& request, const ByteSink& output);
Status AddSyncToReport(Vault& vault, rpc::Report& report);

}  // namespace cipherfs
