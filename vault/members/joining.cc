#include "vault/members/joining.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "vault/keys/envelope.h"
#include "vault/members/armour.h"
#include "vault/members/fingerprint.h"
#include "vault/members/joining.pb.h"
#include "vault/members/member_object.h"
#include "vault/parse_message.h"

namespace cipherfs {
namespace {

// The checksum has held by now, so copying is not to blame.
Status Invalid(absl::string_view noun, absl::string_view cause) {
  return Fail(Failure::kBadInput,
              absl::StrCat("the ", noun, " is not valid: ", cause, "; ask for a new one"));
}

template <class Message>
Status ReadBody(std::string_view bytes, std::string_view magic, size_t trailer_bytes,
                absl::string_view noun, Message& message) {
  const StatusOr<std::string_view> body = BodyOf(bytes, magic, trailer_bytes);
  if (!body.ok() && FailureOf(body.status()) != Failure::kDamage) {
    return Annotate(body.status(), absl::StrCat("cannot read the ", noun));
  }
  return body.ok() && ParseMessage(*body, message) ? Ok() : Invalid(noun, "it is malformed");
}

Status CheckStores(const std::vector<std::string>& stores) {
  const auto fits = [](const std::string& address) {
    return address.size() <= Invitation::kMaxAddressBytes;
  };
  if (stores.size() <= Invitation::kMaxStores && std::ranges::all_of(stores, fits)) return Ok();
  return Fail(Failure::kBadInput,
              absl::StrCat("an invitation names at most ", Invitation::kMaxStores,
                           " stores, each in at most ", Invitation::kMaxAddressBytes, " bytes"));
}

}  // namespace

StatusOr<Invitation> Invitation::Parse(std::string_view text) {
  CFS_ASSIGN_OR_RETURN(const std::string bytes, Unarmour(ArmourKind::kInvitation, text));
  pb::Invitation message;
  CFS_RETURN_IF_ERROR(ReadBody(bytes, kMagic, 0, "invitation", message));
  Invitation invitation{.first_record = message.first_record(),
                        .stores = {message.stores().begin(), message.stores().end()}};
  if (!OpenFirstRecord(invitation.first_record)) return Invalid("invitation", "it names no vault");
  CFS_RETURN_IF_ERROR(CheckStores(invitation.stores));
  return invitation;
}

StatusOr<std::string> Invitation::Text() const {
  CFS_RETURN_IF_ERROR(CheckStores(stores));
  pb::Invitation message;
  message.set_first_record(first_record);
  for (const std::string& address : stores) message.add_stores(address);
  return Armour(ArmourKind::kInvitation, Preamble(kMagic) + message.SerializeAsString());
}

StatusOr<JoinRequest> JoinRequest::Parse(std::string_view text) {
  CFS_ASSIGN_OR_RETURN(const std::string bytes, Unarmour(ArmourKind::kRequest, text));
  pb::JoinRequest message;
  CFS_RETURN_IF_ERROR(ReadBody(bytes, kMagic, Signature::kSize, "request", message));
  JoinRequest request{.name = message.name()};
  if (!ReadField(message.vault_id(), request.vault_id) ||
      !ReadField(message.signing_key(), request.device.signing) ||
      !ReadField(message.agreement_key(), request.device.agreement)) {
    return Invalid("request", "it is malformed");
  }
  if (!EndsWithSignatureOf(request.device.signing, bytes)) {
    return Invalid("request", "its signature is not its device's");
  }
  CFS_RETURN_IF_ERROR(Annotate(CheckDeviceName(request.name), "the request is not valid"));
  return request;
}

SignedRequest JoinRequest::Sign(const SigningKey& device_key) const {
  pb::JoinRequest message;
  message.set_vault_id(std::string(vault_id.view()));
  message.set_signing_key(std::string(device.signing.view()));
  message.set_agreement_key(std::string(device.agreement.view()));
  message.set_name(name);
  std::string bytes = Preamble(kMagic) + message.SerializeAsString();
  AppendSignature(device_key, bytes);
  return {.text = Armour(ArmourKind::kRequest, bytes), .fingerprint = Fingerprint()};
}

std::string JoinRequest::Fingerprint() const { return FingerprintOf(vault_id, device); }

}  // namespace cipherfs
