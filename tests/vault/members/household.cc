#include "tests/vault/members/household.h"

#include <stdexcept>
#include <utility>

namespace cipherfs {
namespace {

void Require(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

}  // namespace

Household::Household(uint64_t seed)
    : disk_(seed),
      random_(seed),
      recovery_text_(
          CreateVault("/laptop", Pass("password"), OptionsFor("laptop"), environment()).value()) {}

CreateOptions Household::OptionsFor(const std::string& name) {
  return {.device_name = name, .password_cost = kCheapestArgon2Cost};
}

UnlockedVault& Household::operator[](const std::string& name) {
  if (!open_.contains(name)) Require(Reopen(name));
  return *open_.at(name);
}

Status Household::Reopen(const std::string& name) {
  open_.erase(name);
  CFS_ASSIGN_OR_RETURN(open_[name],
                       UnlockedVault::Unlock("/" + name, Pass("password"), environment()));
  return Ok();
}

void Household::Reboot() {
  open_.clear();
  disk_.Reboot();
}

Invitation Household::Invite() {
  return Invitation::Parse((*this)["laptop"].roster().Invite({}).value()).value();
}

JoinRequest Household::Join(const std::string& name) {
  const SignedRequest request =
      JoinVault("/" + name, Pass("password"), Invite(), OptionsFor(name), environment()).value();
  return JoinRequest::Parse(request.text).value();
}

Member Household::Admit(const std::string& name, Role role, const std::string& approver,
                        std::vector<Digest> frontier) {
  Member member = (*this)[approver].roster().Approve(Join(name), role, std::move(frontier)).value();
  Send(approver, name);
  return member;
}

std::vector<std::string> Household::ObjectsOf(const std::string& name) {
  const std::shared_ptr<const Membership> membership = (*this)[name].membership();
  std::vector<std::string> objects;
  objects.reserve(membership->objects().size());
  for (const Digest& digest : membership->proof_order()) {
    objects.push_back(membership->objects().at(digest));
  }
  return objects;
}

Roster::Intake Household::Send(const std::string& from, const std::string& to) {
  return (*this)[to].roster().AddMemberObjects(ObjectsOf(from)).value();
}

void Household::LoseLeaf(const std::string& name, const std::string& root, const Digest& digest) {
  constexpr auto kFail = AnchoredDirectory::IfMissing::kFail;
  const AnchoredDirectory vault = AnchoredDirectory::Open(disk_, "/" + name, kFail).value();
  for (const std::string& copy : {root, root + ".copy"}) {
    const auto shard = vault.Child(copy, kFail).value().Child(digest.Hex().substr(0, 2), kFail);
    Require(shard.value().Remove(digest.Hex().substr(2)));
  }
}

}  // namespace cipherfs
