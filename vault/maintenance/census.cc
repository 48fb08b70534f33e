#include "vault/maintenance/census.h"

#include <string>
#include <utility>

#include "vault/engine.h"
#include "vault/ledger/recorded_packs.h"
#include "vault/log/segment_log.h"
#include "vault/maintenance/roots.h"
#include "vault/maintenance/unit_homes.h"
#include "vault/maintenance/unit_walk.h"
#include "vault/tree/packs.h"
#include "vault/tree/rows.h"

namespace cipherfs {
namespace {

class Counter {
 public:
  Counter(Engine& engine, const CensusOptions& options, IfAbsent if_absent)
      : engine_(engine),
        catalog_(engine.ledger().catalog()),
        options_(options),
        if_absent_(if_absent) {}

  Status CountAll() {
    CFS_RETURN_IF_ERROR(ForEachPack(catalog_, [&](const pb::Record& record) {
      census_.packs.push_back({.pack = Digest::From(record.locator().pack())});
      return Ok();
    }));
    for (const Digest& pack : options_.dropped)
      census_.packs.push_back({.pack = pack, .is_dropped = true});
    loose_ = LocatorOf({}, engine_.contents().units().shared().PendingUnits(), UnitKind::kContent);
    census_.packs.emplace_back();
    CFS_ASSIGN_OR_RETURN(homes_, UnitHomes::Of(engine_));

    const pb::Totals totals = catalog_.Read([](Tree& tree) { return tree.totals(); });
    has_duplicates_ = totals.duplicate_units() > 0;
    passes_ = 1 + (totals.units() / options_.units_per_pass);
    for (pass_ = 0; pass_ < passes_; ++pass_) {
      CFS_RETURN_IF_ERROR(Mark());
      for (PackUse& use : census_.packs) CFS_RETURN_IF_ERROR(Count(use, true));
    }
    return Ok();
  }

  Status AddPinned(UnitPins::Pinned pinned) {
    std::erase_if(census_.packs, [](const PackUse& use) { return !use.pack; });
    live_ = std::move(pinned.units);
    history_ = {};
    UnitWalk walk(
        engine_.contents().units(), [&](const Unit& unit) { live_.insert(TagOf(unit)); },
        if_absent_);
    for (const auto& [id, page] : pinned.pages) census_.unread.Update(walk.ThroughPage(page));
    for (PackUse& use : census_.packs) {
      if (!live_.empty() && use.garbage_bytes() > 0) CFS_RETURN_IF_ERROR(Count(use, false));
    }
    return Ok();
  }

  Census& census() { return census_; }

 private:
  bool IsOfThisPass(UnitTag unit) const { return unit % passes_ == pass_; }

  Status Mark() {
    live_ = {};
    history_ = {};
    const auto add = [&](UnitTag unit, UnitTags& marked) {
      if (IsOfThisPass(unit)) marked.insert(unit);
    };
    UnitStore& units = engine_.contents().units();
    UnitWalk live(units, [&](const Unit& unit) { add(TagOf(unit), live_); }, if_absent_);
    UnitWalk history(units, [&](const Unit& unit) { add(TagOf(unit), history_); }, if_absent_);
    // Memory comes first: a file that has left it by now has its version in the index.
    for (const auto& file : engine_.contents().Files()) {
      const FileContent::Holdings held = file->holdings();
      for (const UnitTag unit : held.units) add(unit, live_);
      for (const auto& root : held.roots) census_.unread.Update(live.Through(*root));
    }
    return ForEachRoot(
        catalog_,
        [&](const Root& root) {
          const Status walked = (root.shows ? live : history).Through(root.content);
          if (root.is_resurrected && pass_ == 0) census_.resurrected_files.push_back(root.file);
          // A dropped pack may yet give the page back.
          const bool is_news = if_absent_ == IfAbsent::kFetch && options_.dropped.empty();
          census_.unread.Update(is_news ? engine_.Report(root.file, walked) : walked);
          return FailureOf(walked) == Failure::kUnreachable && if_absent_ == IfAbsent::kFetch
                     ? walked
                     : Ok();
        },
        [&](uint64_t done, uint64_t total) {
          return options_.progress((pass_ * total) + done, passes_ * total);
        });
  }

  StatusOr<std::optional<pb::Locator>> LocatorFor(const PackUse& use) const {
    if (!use.pack) return loose_;
    if (!use.is_dropped) return FindLocator(catalog_, *use.pack);
    CFS_ASSIGN_OR_RETURN(
        auto former, catalog_.Read([&](Tree& tree) { return FormerLocatorOf(tree, *use.pack); }));
    return std::move(former).value_or(pb::Locator());
  }

  // Adds the marked units that it is the home of. Outside a pass, it takes all of them.
  Status Count(PackUse& use, bool is_in_pass) {
    CFS_ASSIGN_OR_RETURN(const auto locator, LocatorFor(use));
    if (!locator) {
      census_.unread.Update(
          Fail(Failure::kOther, "a pack went while the packs were being counted; try again"));
      return Ok();
    }
    use.holds_pages = locator->holds_pages();
    use.is_condemned = use.pack && homes_.IsCondemned(*use.pack);
    use.needed.resize(static_cast<size_t>(locator->sealed_sizes_size()));
    size_t index = 0;
    return ForEachUnit(*locator, [&](std::string_view id, uint32_t, uint32_t size) -> Status {
      auto needed = use.needed[index++];
      if (needed || (is_in_pass && !IsOfThisPass(TagOf(id)))) return Ok();
      if (is_in_pass) use.bytes += size;
      const bool is_live = live_.contains(TagOf(id));
      if (!is_live && !history_.contains(TagOf(id))) return Ok();
      if ((has_duplicates_ || use.is_dropped) && use.pack && size <= kMaxSharedUnitBytes) {
        CFS_ASSIGN_OR_RETURN(const UnitLocations locations, catalog_.Locate(*Digest::From(id)));
        if (use.is_dropped && !locations.empty()) use.replacements.insert(homes_.Choose(locations));
        if (!homes_.Needs(*use.pack, locations)) return Ok();
      }
      needed = true;
      (is_live ? use.live_bytes : use.history_bytes) += size;
      return Ok();
    });
  }

  Engine& engine_;
  Catalog& catalog_;
  const CensusOptions& options_;
  const IfAbsent if_absent_;
  Census census_;
  pb::Locator loose_;
  UnitHomes homes_;
  bool has_duplicates_ = false;
  // Each pass marks, and then counts, the units whose tags fall to it.
  uint64_t pass_ = 0;
  uint64_t passes_ = 1;
  UnitTags live_;
  UnitTags history_;
};

}  // namespace

StatusOr<Census> EstimateCensus(Engine& engine, const CensusOptions& options) {
  Counter counter(engine, options, IfAbsent::kFail);
  CFS_RETURN_IF_ERROR(counter.CountAll());
  return std::move(counter.census());
}

Marking::Marking(Engine& engine) : engine_(engine) {
  engine_.contents().units().pins().BeginMarking();
}

Marking::~Marking() { engine_.contents().units().pins().EndCollection(); }

StatusOr<Census> Marking::TakeCensus(const CensusOptions& options) {
  Counter counter(engine_, options, IfAbsent::kFetch);
  CFS_RETURN_IF_ERROR(counter.CountAll());
  CFS_RETURN_IF_ERROR(counter.AddPinned(engine_.contents().units().pins().BeginSweeping()));
  // Healing the index may have found a gap.
  counter.census().unread.Update(RequireEverySegment(engine_));
  return std::move(counter.census());
}

Status RequireEverySegment(Engine& engine) {
  const SegmentLog& segments = engine.ledger().parts().segments;
  if (segments.Gaps().empty() && segments.damage().empty()) return Ok();
  return Damage(
      "nothing was freed: a segment is lost, and its records may need any content. Copy it back "
      "from a backup, or run 'cipherfs check --repair --give-up-lost'");
}

}  // namespace cipherfs
