#include "storage/crypto/random.h"

#include <openssl/rand.h>

#include "storage/crypto/openssl_support.h"

namespace cipherfs {
namespace {

class OpenSslRandom final : public Random {
 public:
  void Fill(MutableBytes out) override {
    RequireOpenSsl(RAND_bytes_ex(nullptr, Unsigned(out.data()), out.size(), 0) == 1,
                   "make random bytes");
  }
};

}  // namespace

Random& SystemRandom() {
  static OpenSslRandom random;
  return random;
}

}  // namespace cipherfs
