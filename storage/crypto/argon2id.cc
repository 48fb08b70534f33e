#include "storage/crypto/argon2id.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <argon2.h>

#include <latch>
#include <utility>
#include <vector>

#include "storage/base/thread.h"

namespace cipherfs {
namespace {

constexpr uint32_t kMinMemoryKibPerLane = 8;
constexpr uint32_t kMaxMemoryKib = 2 * kGiB / kKiB;
constexpr uint32_t kMaxPasses = 16;
constexpr uint32_t kMaxLanes = 16;

// Debian 12's libargon2 frees its state under its running threads if it cannot start another. So
// it gets one thread for each lane only if several times as many can run. The key does not depend
// on the result.
uint32_t ChooseThreadCount(uint32_t lanes) {
  constexpr uint32_t kHeadroomFactor = 4;
  if (lanes == 1) return 1;
  std::latch probe_finished(1);
  std::vector<std::jthread> threads;
  const absl::Cleanup release_threads = [&] { probe_finished.count_down(); };
  while (threads.size() < kHeadroomFactor * lanes) {
    StatusOr<std::jthread> thread = StartThread([&] { probe_finished.wait(); });
    if (!thread.ok()) return 1;
    threads.push_back(*std::move(thread));
  }
  return lanes;
}

// libargon2 only reads the password and the salt, unless a flag asks it to wipe them.
uint8_t* AsArgon2Bytes(const char* bytes) {
  return reinterpret_cast<uint8_t*>(const_cast<char*>(bytes));
}

}  // namespace

bool Argon2Cost::IsWithinLimits() const {
  return lanes >= 1 && lanes <= kMaxLanes && passes >= 1 && passes <= kMaxPasses &&
         memory_kib >= kMinMemoryKibPerLane * lanes && memory_kib <= kMaxMemoryKib;
}

StatusOr<SecretKey> StretchPassword(std::string_view password, std::string_view salt,
                                    const Argon2Cost& cost) {
  if (!cost.IsWithinLimits()) {
    return Fail(Failure::kBadInput,
                absl::StrCat("the Argon2 cost of ", cost.memory_kib, " KiB, ", cost.passes,
                             " passes and ", cost.lanes, " lanes is out of range"));
  }
  SecretKey key;
  argon2_context context{};
  context.out = AsArgon2Bytes(key.Writable().data());
  context.outlen = SecretKey::kSize;
  context.pwd = AsArgon2Bytes(password.data());
  context.pwdlen = static_cast<uint32_t>(password.size());
  context.salt = AsArgon2Bytes(salt.data());
  context.saltlen = static_cast<uint32_t>(salt.size());
  context.t_cost = cost.passes;
  context.m_cost = cost.memory_kib;
  context.lanes = cost.lanes;
  context.threads = ChooseThreadCount(cost.lanes);
  context.version = ARGON2_VERSION_13;
  const int result = argon2id_ctx(&context);
  if (result != ARGON2_OK) {
    return Fail(
        Failure::kOther,
        absl::StrCat("cannot derive a key from the password: ", argon2_error_message(result),
                     "; it takes ", CeilDiv(cost.memory_kib, kKiB), " MiB of free memory"));
  }
  return key;
}

}  // namespace cipherfs
