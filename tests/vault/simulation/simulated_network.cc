#include "tests/vault/simulation/simulated_network.h"

#include <algorithm>
#include <utility>

#include "vault/sync/store_layout.h"

namespace cipherfs {

class SimulatedNetwork::Connection final : public Store {
 public:
  Connection(SimulatedNetwork& network, Site& site, std::function<bool()> is_connected)
      : Store("simulated"),
        network_(network),
        site_(site),
        is_connected_(std::move(is_connected)) {}

  Status Create() override { return Reach(); }

 private:
  Status Reach() const { return is_connected_() ? Ok() : Unreachable("the line is down"); }

  const std::string* Find(std::string_view key) const {
    const auto found = site_.objects.find(key);
    return found == site_.objects.end() || found->second.is_removed ? nullptr
                                                                    : found->second.bytes.get();
  }

  Status Change(std::string_view key, Object object) {
    CFS_RETURN_IF_ERROR(Reach());
    object.stamp = ++network_.last_stamp_;
    site_.objects[std::string(key)] = std::move(object);
    return Reach();
  }

  Status DoPut(std::string_view key, std::string_view bytes, const Digest&,
               const StoreCall&) override {
    return Change(key, {.bytes = std::make_shared<std::string>(bytes)});
  }

  Status DoRemove(std::string_view key, const StoreCall&) override {
    return Change(key, {.is_removed = true});
  }

  ReadResult DoGet(std::string_view key, MutableBytes out, const StoreCall& call) override {
    const std::string* bytes = Find(key);
    if (bytes != nullptr && bytes->size() > out.size()) return TooLarge(key, out.size());
    return DoGetRange(key, 0, out, call);
  }

  ReadResult DoGetRange(std::string_view key, uint64_t offset, MutableBytes out,
                        const StoreCall&) override {
    CFS_RETURN_IF_ERROR(Reach());
    const std::string* bytes = Find(key);
    if (bytes == nullptr) return std::nullopt;
    return bytes->copy(out.data(), out.size(), std::min<size_t>(offset, bytes->size()));
  }

  Status DoList(std::string_view prefix, const Visitor& visit, const StoreCall&) override {
    CFS_RETURN_IF_ERROR(Reach());
    std::multimap<uint64_t, std::pair<std::string, uint64_t>> shuffled;
    for (const auto& [key, object] : site_.objects) {
      if (object.is_removed || !key.starts_with(prefix)) continue;
      shuffled.emplace(network_.dice_.Seed(), std::pair(key, object.bytes->size()));
    }
    for (const auto& [order, listed] : shuffled) {
      CFS_RETURN_IF_ERROR(visit(listed.first, listed.second));
    }
    return Ok();
  }

  SimulatedNetwork& network_;
  Site& site_;
  const std::function<bool()> is_connected_;
};

std::unique_ptr<Store> SimulatedNetwork::Connect(size_t site, std::function<bool()> is_connected) {
  return std::make_unique<Connection>(*this, sites_.at(site), std::move(is_connected));
}

void SimulatedNetwork::Carry(const Site& from, Site& to, bool carelessly) {
  for (const auto& [key, object] : from.objects) {
    const auto held = to.objects.find(key);
    const bool is_news = held == to.objects.end() || held->second.stamp < object.stamp ||
                         (held->second.stamp == object.stamp && !held->second.is_whole);
    if (!is_news || !object.is_whole || (carelessly && dice_.OneIn(4))) continue;
    Object& copy = to.objects[key] = object;
    if (carelessly && !copy.is_removed && !copy.bytes->empty() && dice_.OneIn(4)) {
      copy.bytes = std::make_shared<std::string>(*copy.bytes, 0, dice_.Below(copy.bytes->size()));
      copy.is_whole = false;
    }
  }
}

void SimulatedNetwork::DeliverSome(size_t site) {
  Site& to = sites_.at(site);
  const bool carelessly = dice_.OneIn(2);
  for (const Site& from : sites_) {
    if (from.is_cut_off == to.is_cut_off) Carry(from, to, carelessly);
  }
}

void SimulatedNetwork::Repartition() {
  const bool splits = dice_.OneIn(2);
  for (Site& site : sites_) site.is_cut_off = splits && dice_.OneIn(2);
}

std::vector<std::string> SimulatedNetwork::ListIntact(std::string_view prefix) const {
  std::map<std::string_view, const Object*> latest;
  for (const Site& site : sites_) {
    for (auto entry = site.objects.lower_bound(prefix);
         entry != site.objects.end() && entry->first.starts_with(prefix); ++entry) {
      const Object*& object = latest[entry->first];
      if (entry->second.is_whole && (object == nullptr || object->stamp < entry->second.stamp))
        object = &entry->second;
    }
  }
  std::vector<std::string> keys;
  for (const auto& [key, object] : latest) {
    if (object != nullptr && !object->is_removed && !object->intact_bytes) keys.emplace_back(key);
  }
  return keys;
}

void SimulatedNetwork::Corrupt(const std::string& key, bool removes) {
  for (Site& site : sites_) {
    const auto found = site.objects.find(key);
    if (found == site.objects.end()) continue;
    Object& object = found->second;
    if (object.is_removed || !object.is_whole || object.intact_bytes) continue;
    std::string flipped = *object.bytes;
    flipped[flipped.size() / 2] ^= 1;
    object.intact_bytes = std::exchange(object.bytes, std::make_shared<std::string>(flipped));
    object.is_removed = removes;
  }
}

void SimulatedNetwork::UndoCorruption() {
  for (Site& site : sites_) {
    for (auto& [key, object] : site.objects) {
      if (!object.intact_bytes) continue;
      object.bytes = std::move(object.intact_bytes);
      object.is_removed = false;
    }
  }
}

std::set<Digest> SimulatedNetwork::Packs() const {
  std::set<Digest> packs;
  for (const auto& [key, object] : sites_.front().objects) {
    if (const auto pack = ParsePackKey(key); pack && !object.is_removed) packs.insert(*pack);
  }
  return packs;
}

void SimulatedNetwork::DeliverAll() {
  for (const Site& site : sites_) Carry(site, sites_.front(), false);
  for (Site& site : sites_) Carry(sites_.front(), site, false);
}

}  // namespace cipherfs
