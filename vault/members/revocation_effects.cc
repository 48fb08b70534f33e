#include "vault/members/revocation_effects.h"

#include <algorithm>

namespace cipherfs {
namespace {

class Judge {
 public:
  explicit Judge(const std::map<Digest, MemberObject>& objects) : objects_(objects) {}

  // An admin's fate is in the hands of those above it only, so the admins are judged from the top
  // down, and then the rest.
  RevocationEffects Run(std::span<const Digest> order) {
    std::map<Digest, std::vector<Digest>> by_author;
    std::vector<Digest> grants;
    for (const Digest& digest : order) {
      const MemberObject& object = objects_.at(digest);
      by_author[object.author].push_back(digest);
      if (std::holds_alternative<Grant>(object.content)) grants.push_back(digest);
    }
    for (const auto& [author, written] : by_author) {
      if (!objects_.contains(author)) Admit(written, {});  // The recovery key's.
    }
    for (const bool admins : {true, false}) {
      for (const Digest& grant : grants) {
        if ((GrantOf(grant).role == Role::kAdmin) == admins) JudgeGrant(grant, by_author[grant]);
      }
    }
    std::ranges::sort(effects_.revocations);
    return std::move(effects_);
  }

 private:
  const Grant& GrantOf(const Digest& grant) const {
    return std::get<Grant>(objects_.at(grant).content);
  }

  bool IsAbove(const Digest& admin, Digest grant) const {
    while (objects_.contains(grant)) {
      grant = objects_.at(grant).author;
      if (grant == admin) return true;
    }
    return false;
  }

  void JudgeGrant(const Digest& digest, const std::vector<Digest>& written) {
    if (effects_.void_objects.contains(digest)) {
      effects_.revoked_grants.insert(digest);
      effects_.void_objects.insert(written.begin(), written.end());
      return;
    }
    const Grant& grant = GrantOf(digest);
    std::vector<const Revocation*> against;
    for (const Digest& counted : effects_.revocations) {
      const MemberObject& object = objects_.at(counted);
      const auto& revocation = std::get<Revocation>(object.content);
      if (revocation.device == grant.device &&
          (grant.role != Role::kAdmin || IsAbove(object.author, digest))) {
        against.push_back(&revocation);
      }
    }
    if (!against.empty()) effects_.revoked_grants.insert(digest);
    Admit(written, against);
  }

  void Admit(const std::vector<Digest>& written, const std::vector<const Revocation*>& against) {
    for (const Digest& digest : written) {
      const auto keeps = [&](const Revocation* one) {
        return std::ranges::binary_search(one->kept, digest);
      };
      if (!std::ranges::all_of(against, keeps)) {
        effects_.void_objects.insert(digest);
      } else if (std::holds_alternative<Revocation>(objects_.at(digest).content)) {
        effects_.revocations.push_back(digest);
      }
    }
  }

  const std::map<Digest, MemberObject>& objects_;
  RevocationEffects effects_;
};

}  // namespace

RevocationEffects RevocationEffects::Of(const std::map<Digest, MemberObject>& objects,
                                        std::span<const Digest> order) {
  return Judge(objects).Run(order);
}

}  // namespace cipherfs
