#include "storage/units/unit_pins.h"

#include <utility>

namespace cipherfs {

UnitPins::Carrier::Carrier(UnitPins& pins) : pins_(pins) {
  const MutexLock lock(pins_.mutex_);
  shift_ = pins_.shift_;
  may_revive_ = pins_.phase_ == Phase::kIdle || pins_.phase_ == Phase::kMarking;
  ++pins_.carriers_.at(shift_);
}

UnitPins::Carrier::~Carrier() {
  const MutexLock lock(pins_.mutex_);
  if (--pins_.carriers_.at(shift_) == 0 && shift_ != pins_.shift_) pins_.carrier_ended_.NotifyAll();
}

void UnitPins::Pin(const Unit& unit) {
  const MutexLock lock(mutex_);
  if (phase_ == Phase::kMarking || phase_ == Phase::kLastPins) pinned_.units.insert(TagOf(unit));
}

void UnitPins::PinPage(const Unit& page) {
  const MutexLock lock(mutex_);
  if (phase_ == Phase::kMarking || phase_ == Phase::kLastPins) pinned_.pages.emplace(page.id, page);
}

void UnitPins::Enter(Phase phase) {
  phase_ = phase;
  const size_t earlier = std::exchange(shift_, 1 - shift_);
  while (carriers_.at(earlier) > 0) carrier_ended_.Wait(mutex_);
}

void UnitPins::BeginMarking() {
  const MutexLock lock(mutex_);
  Enter(Phase::kMarking);
}

UnitPins::Pinned UnitPins::BeginSweeping() {
  const MutexLock lock(mutex_);
  Enter(Phase::kLastPins);
  phase_ = Phase::kSweeping;
  return std::exchange(pinned_, {});
}

void UnitPins::EndCollection() {
  const MutexLock lock(mutex_);
  phase_ = Phase::kIdle;
  pinned_ = {};
}

}  // namespace cipherfs
