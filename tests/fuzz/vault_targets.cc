#include <memory>

#include "tests/fuzz/target.h"
#include "tests/vault/core/simulated_vault.h"
#include "tests/vault/members/founded_vault.h"
#include "tests/vault/tree/replica.h"
#include "vault/content/map_page.h"
#include "vault/engine.h"
#include "vault/keys/envelope.h"
#include "vault/keys/key_file.h"
#include "vault/log/segment.h"
#include "vault/members/armour.h"
#include "vault/members/joining.h"
#include "vault/members/member_object.h"
#include "vault/members/statement.h"
#include "vault/paths/listing.h"
#include "vault/settings/settings_file.h"
#include "vault/sync/store_layout.h"

namespace cipherfs {
namespace {

std::shared_ptr<SimulatedVault> SmallVault() {
  auto vault = std::make_shared<SimulatedVault>(1);
  for (const char* key : {"a/b/c", "a/d", "e"}) Require(vault->Put(key, key).ok());
  Require(vault->Reopen().ok());
  return vault;
}

std::vector<std::string> FilesUnder(const AnchoredDirectory& directory) {
  std::vector<std::string> files;
  for (const auto names = directory.List().value(); const std::string& name : names) {
    if (const auto child = directory.Child(name, AnchoredDirectory::IfMissing::kFail); child.ok()) {
      for (std::string& file : FilesUnder(*child)) files.push_back(std::move(file));
    } else {
      files.push_back(directory.ReadFile(name, kMiB).value());
    }
  }
  return files;
}

FuzzTarget KeyFiles() {
  std::string seed = FilesUnder(SmallVault()->Directory("keys").value()).at(0);
  seed.resize(seed.size() - Digest::kSize);
  // The checksum is added afterwards, or the parser would see nothing but the seed.
  return {{seed}, [](std::string_view input) {
            const std::string bytes = std::string(input).append(Sha256::Of(input).view());
            const StatusOr<KeyFile> file = KeyFile::Parse(bytes);
            Require(!file.ok() || file->bytes() == bytes);
          }};
}

FuzzTarget MemberObjectFiles() {
  return {FilesUnder(SmallVault()->Directory("members").value()), [](std::string_view input) {
            Require(!MemberObject::Parse(input).ok() || input.starts_with(MemberObject::kMagic));
          }};
}

// The input is signed by an admin, so that it gets as far as the epoch keys.
FuzzTarget SignedMemberObjects() {
  const auto vault = std::make_shared<FoundedVault>(1);
  vault->AddGrant(Identity(vault->random.NewKey()), Role::kReader, vault->device_grant,
                  vault->device);
  const MemberObject epoch{vault->device_grant, *vault->View().epochs().NewEpoch(vault->random)};
  std::vector<std::string> seeds = {epoch.Sign(vault->device.signing)};
  seeds.reserve(seeds.size() + vault->founding.objects.size());
  for (const auto& [digest, bytes] : vault->founding.objects) seeds.push_back(bytes);
  for (std::string& seed : seeds) seed.resize(seed.size() - Signature::kSize);
  return {seeds, [vault](std::string_view input) {
            std::string bytes(input);
            AppendSignature(vault->device.signing, bytes);
            MemberObjects objects = vault->founding.objects;
            objects.emplace(Sha256::Of(bytes), bytes);
            const auto view = Membership::Load(vault->founding.vault_id, objects, vault->device);
            Require(!view.ok() || (view->own() && view->epochs().NewEpoch(vault->random).ok()));
          }};
}

FuzzTarget JoiningTexts() {
  const FoundedVault vault(1);
  const Digest& id = vault.founding.vault_id;
  const std::string invitation = *Invitation{vault.founding.objects.at(id), {"/a", "b"}}.Text();
  const std::string request =
      JoinRequest{id, vault.device.public_keys(), "phone"}.Sign(vault.device.signing).text;
  // Each input is also tried as the bytes within the armour, past its checksum.
  return {{invitation, request, *Unarmour(ArmourKind::kInvitation, invitation),
           *Unarmour(ArmourKind::kRequest, request)},
          [id](std::string_view input) {
            const std::string as_request = Armour(ArmourKind::kRequest, input);
            Require(input.size() > kMaxArmouredBytes ||
                    Unarmour(ArmourKind::kRequest, as_request).value() == input);
            for (const std::string& text :
                 {std::string(input), as_request, Armour(ArmourKind::kInvitation, input)}) {
              const StatusOr<Invitation> invited = Invitation::Parse(text);
              Require(!invited.ok() || (invited->vault_id() == id && invited->Text().ok()));
              const StatusOr<JoinRequest> requested = JoinRequest::Parse(text);
              Require(!requested.ok() || CheckDeviceName(requested->name).ok());
            }
          }};
}

FuzzTarget Statements() {
  const FoundedVault vault(1);
  const auto members = std::make_shared<const Membership>(vault.View());
  const std::string seed = *Statement::Sign("head", "tips", *members, vault.device);
  return {{seed}, [members, seed](std::string_view input) {
            Require(Statement::Open("head", input, *members).ok() == (input == seed));
          }};
}

FuzzTarget StoreKeys() {
  const Digest digest = Sha256::Of("object");
  return {{SegmentKey({7, digest}), PackKey(digest), HeadKey("device", digest)},
          [](std::string_view input) {
            if (const auto place = ParseSegmentKey(input)) Require(SegmentKey(*place) == input);
            if (const auto pack = ParsePackKey(input)) Require(PackKey(*pack) == input);
            if (const auto head = ParseHeadKey(input)) {
              Require(ParseHeadKey(HeadKey("device", *head)) == head);
            }
          }};
}

FuzzTarget SettingsFiles() {
  SeededRandom random(1);
  const SecretKey key = random.NewKey();
  const std::string seed = *SettingsFile{1, {{"store", "/a"}}}.Seal(key, random);
  return {{seed}, [key, seed](std::string_view input) {
            Require(SettingsFile::Open(input, key).ok() == (input == seed));
          }};
}

FuzzTarget Segments() {
  const auto vault = SmallVault();
  const auto seeds = FilesUnder(vault->Directory("segments").value());
  return {seeds, [vault, seeds](std::string_view input) {
            const auto members = (*vault)->engine().ledger().parts().vault.membership();
            Require(OpenSegment(input, *members).ok() == (input == seeds.at(0)));
            if (const auto header = ParseSegmentHeader(input); header.ok()) {
              Require(SegmentHeader::Decode(header->Encode()).value() == *header);
            }
          }};
}

FuzzTarget Records() {
  FakeClock clock;
  Replica seed("seed", 1, clock);
  Require(seed.MakeDirectory("d").ok() && seed.MakeDirectory("e").ok() &&
          seed.Write("d/f", "text").ok() && seed.Link("d/f", "g").ok() &&
          seed.Rename("d", "e/d").ok() && seed.Write("g", "more").ok() && seed.Remove("g").ok());
  std::string records;
  for (const std::string& record : seed.records()) records += record;
  // Records that are accepted leave a tree that can be walked.
  return {{records}, [](std::string_view input) {
            FakeClock replica_clock;
            Replica replica("fuzzed", 2, replica_clock);
            if (replica.Receive({std::string(input)}).ok()) replica.Dump();
          }};
}

FuzzTarget MapPages() {
  const auto unit = std::make_shared<const Unit>(Unit{.size = 5000});
  const std::vector<Extent> extents = {{0, 100, {unit, 0}}, {200, 300, {unit, 100}}};
  return {{MapPage{true, extents}.Encode(), MapPage{false, extents}.Encode()},
          [](std::string_view input) {
            const StatusOr<MapPage> page = MapPage::Decode(input);
            if (!page.ok()) return;
            Require(MapPage::Decode(page->Encode())->extents.size() == page->extents.size());
          }};
}

FuzzTarget PageTokens() {
  const auto vault = SmallVault();
  return {{*ListPrefix(**vault, "", 3)->next, *ListKey(**vault, "", 1)->next},
          [vault](std::string_view input) {
            for (const auto list : {ListKey, ListPrefix}) {
              const StatusOr<KeyPage> page = list(**vault, "", 10, input);
              Require(page.ok() ? page->entries.size() <= 5
                                : FailureOf(page.status()) == Failure::kBadInput);
            }
          }};
}

}  // namespace

FuzzTargets VaultTargets() {
  return {{"key-file", KeyFiles},
          {"member-object", MemberObjectFiles},
          {"segment", Segments},
          {"records", Records},
          {"map-page", MapPages},
          {"page-token", PageTokens},
          {"signed-member-object", SignedMemberObjects},
          {"joining-text", JoiningTexts},
          {"statement", Statements},
          {"store-key", StoreKeys},
          {"settings", SettingsFiles}};
}

}  // namespace cipherfs
