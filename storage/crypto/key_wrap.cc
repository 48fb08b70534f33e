#include "storage/crypto/key_wrap.h"

#include <openssl/err.h>

#include <algorithm>
#include <string>

#include "storage/crypto/aead.h"
#include "storage/crypto/kdf.h"
#include "storage/crypto/openssl_support.h"

namespace cipherfs {
namespace {

static_assert(SealedKey::kSize == SecretKey::kSize + Aead::kTagBytes);

SecretKey WrappingKey(const SecretKey& shared, const RecipientKey& one_time,
                      const RecipientKey& recipient) {
  return DeriveKey(shared, std::string(one_time.view()).append(recipient.view()),
                   "cipherfs key wrap");
}

}  // namespace

SealedKey SealKey(const SecretKey& key, const SecretKey& single_use_key, std::string_view context) {
  SealedKey sealed;
  Aead(single_use_key).Seal({}, context, key.Reveal(), sealed.bytes.data());
  return sealed;
}

std::optional<SecretKey> OpenKey(const SealedKey& sealed, const SecretKey& single_use_key,
                                 std::string_view context) {
  SecretKey key;
  if (!Aead(single_use_key).Open({}, context, sealed.view(), key.Writable().data())) {
    return std::nullopt;
  }
  return key;
}

StatusOr<WrappedKey> WrapKey(const SecretKey& key, const RecipientKey& recipient,
                             std::string_view context, Random& random) {
  const AgreementKey one_time(random.NewKey());
  const std::optional<SecretKey> shared = one_time.Agree(recipient);
  if (!shared) return Fail(Failure::kBadInput, recipient.Hex() + " is not a usable public key");
  const SealedKey sealed =
      SealKey(key, WrappingKey(*shared, one_time.public_key(), recipient), context);
  WrappedKey wrapped;
  std::ranges::copy(one_time.public_key().bytes, wrapped.bytes.begin());
  std::ranges::copy(sealed.bytes, &wrapped.bytes[RecipientKey::kSize]);
  return wrapped;
}

AgreementKey::AgreementKey(const SecretKey& secret)
    : secret_(secret),
      public_key_(PublicHalfOf<RecipientKey>(*LoadPrivateKey(EVP_PKEY_X25519, secret.Reveal()))) {}

std::optional<SecretKey> AgreementKey::Agree(const RecipientKey& peer) const {
  const auto ours = LoadPrivateKey(EVP_PKEY_X25519, secret_.get().Reveal());
  const auto theirs = LoadPublicKey(EVP_PKEY_X25519, peer.view());
  const OpenSslPointer<EVP_PKEY_CTX> context(EVP_PKEY_CTX_new(ours.get(), nullptr),
                                             EVP_PKEY_CTX_free);
  RequireOpenSsl(context && EVP_PKEY_derive_init(context.get()) == 1, "start X25519");
  SecretKey shared;
  size_t size = SecretKey::kSize;
  // OpenSSL refuses the all-zero result that a point of small order gives.
  if (EVP_PKEY_derive_set_peer(context.get(), theirs.get()) != 1 ||
      EVP_PKEY_derive(context.get(), Unsigned(shared.Writable().data()), &size) != 1) {
    ERR_clear_error();
    return std::nullopt;
  }
  return shared;
}

std::optional<SecretKey> AgreementKey::Unwrap(const WrappedKey& wrapped,
                                              std::string_view context) const {
  RecipientKey one_time;
  SealedKey sealed;
  wrapped.view().copy(one_time.bytes.data(), RecipientKey::kSize);
  wrapped.view().copy(sealed.bytes.data(), SealedKey::kSize, RecipientKey::kSize);
  const std::optional<SecretKey> shared = Agree(one_time);
  if (!shared) return std::nullopt;
  return OpenKey(sealed, WrappingKey(*shared, one_time, public_key_), context);
}

}  // namespace cipherfs
