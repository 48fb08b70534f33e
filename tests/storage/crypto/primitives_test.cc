#include <string>

#include "storage/crypto/aead.h"
#include "storage/crypto/argon2id.h"
#include "storage/crypto/kdf.h"
#include "storage/crypto/key_wrap.h"
#include "storage/crypto/sha256.h"
#include "storage/crypto/signature.h"
#include "tests/support/fakes.h"
#include "tests/support/status_checks.h"

namespace cipherfs {
namespace {

std::string Hex(std::string_view hex) { return FromHex(hex).value(); }
SecretKey Key(std::string_view hex) { return SecretKey::From(Hex(hex)).value(); }

std::string Seal(Aead& aead, Nonce nonce, std::string_view associated, std::string_view plaintext) {
  std::string sealed(plaintext.size() + Aead::kTagBytes, '\0');
  aead.Seal(nonce, associated, plaintext, sealed.data());
  return sealed;
}

// NIST's examples for FIPS 180.
TEST(Sha256Test, KnownAnswers) {
  EXPECT_EQ(Sha256::Of({}).Hex(),
            "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  EXPECT_EQ(Sha256::Of("abc").Hex(),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  Sha256 million;
  for (int i = 0; i < 1000; ++i) million.Update(std::string(1000, 'a'));
  EXPECT_EQ(million.Finish().Hex(),
            "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
}

// Test cases 13, 14 and 16 of McGrew and Viega's GCM specification, as submitted to NIST.
TEST(AeadTest, KnownAnswers) {
  Aead zero{SecretKey()};
  EXPECT_EQ(ToHex(Seal(zero, {}, {}, {})), "530f8afbc74536b9a963b4f1c4cb738b");
  EXPECT_EQ(ToHex(Seal(zero, {}, {}, std::string(16, '\0'))),
            "cea7403d4d606b6e074ec5d3baf39d18d0d1c8a799996bf0265b98b5d48ab919");

  Aead aead(Key("feffe9928665731c6d6a8f9467308308feffe9928665731c6d6a8f9467308308"));
  EXPECT_EQ(ToHex(Seal(aead, {.domain = 0xcafebabe, .counter = 0xfacedbaddecaf888},
                       Hex("feedfacedeadbeeffeedfacedeadbeefabaddad2"),
                       Hex("d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72"
                           "1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b39"))),
            "522dc1f099567d07f47f37a32a84427d643a8cdcbfe5c0c97598a2bd2555d1aa"
            "8cb08e48590dbb3da7b08b1056828838c5f61e6393ba7a0abcc9f662"
            "76fc6ece0f4e1768cddf8853bb2d551b");
}

TEST(AeadTest, OneObjectSealsAndOpensInPlaceInAnyOrder) {
  SeededRandom random(1);
  const SecretKey key = random.NewKey();
  Aead reused(key);
  for (const size_t size : {0, 1, 15, 16, 17, 4096, 16385}) {
    const Nonce nonce{.counter = size};
    const std::string plaintext = random.Bytes(size);
    std::string buffer = plaintext + std::string(Aead::kTagBytes, '\0');
    reused.Seal(nonce, "head", {buffer.data(), size}, buffer.data());
    Aead fresh(key);
    EXPECT_EQ(buffer, Seal(fresh, nonce, "head", plaintext));
    ASSERT_TRUE(reused.Open(nonce, "head", buffer, buffer.data()));
    EXPECT_EQ(buffer.substr(0, size), plaintext);
  }
}

TEST(AeadTest, AnyChangeFailsAndLeavesOnlyZeros) {
  Aead aead(SeededRandom(2).NewKey());
  const Nonce nonce{.domain = 1, .counter = 2};
  const std::string sealed = Seal(aead, nonce, "head", "plaintext");
  std::string out = "untouched";
  for (size_t i = 0; i < sealed.size(); ++i) {
    std::string flipped = sealed;
    flipped[i] ^= 1;
    EXPECT_FALSE(aead.Open(nonce, "head", flipped, out.data()));
    EXPECT_EQ(out, std::string(out.size(), '\0'));
    EXPECT_FALSE(aead.Open(nonce, "head", sealed.substr(0, i), out.data()));
  }
  EXPECT_FALSE(aead.Open({.domain = 0, .counter = 2}, "head", sealed, out.data()));
  EXPECT_FALSE(aead.Open({.domain = 1, .counter = 3}, "head", sealed, out.data()));
  EXPECT_FALSE(aead.Open(nonce, "tail", sealed, out.data()));
  ASSERT_TRUE(aead.Open(nonce, "head", sealed, out.data()));
  EXPECT_EQ(out, "plaintext");
}

// The first 32 bytes of RFC 5869's test cases 1 and 3.
TEST(KdfTest, KnownAnswers) {
  const std::string material(22, '\x0b');
  EXPECT_EQ(ToHex(DeriveKeyFromBytes(material, Hex("000102030405060708090a0b0c"),
                                     Hex("f0f1f2f3f4f5f6f7f8f9"))
                      .Reveal()),
            "3cb25f25faacd57a90434f64d0362f2a2d2d0a90cf1a5a4c5db02d56ecc4c5bf");
  EXPECT_EQ(ToHex(DeriveKeyFromBytes(material, {}, {}).Reveal()),
            "8da4e775a563c18f715f802a063c5a31b8a11f5c5ee1879ec3454e5f3c738d2d");
  const SecretKey key = SeededRandom(3).NewKey();
  EXPECT_EQ(DeriveKey(key, "salt", "purpose").Reveal(),
            DeriveKeyFromBytes(key.Reveal(), "salt", "purpose").Reveal());
}

// From the tests of the Argon2 reference implementation (P-H-C/phc-winner-argon2).
TEST(Argon2idTest, KnownAnswers) {
  Argon2Cost cost{.memory_kib = 256, .passes = 2, .lanes = 1};
  EXPECT_EQ(ToHex(StretchPassword("password", "somesalt", cost)->Reveal()),
            "9dfeb910e80bad0311fee20f9c0e2b12c17987b4cac90c2ef54d5b3021c68bfe");
  cost.lanes = 2;
  EXPECT_EQ(ToHex(StretchPassword("password", "somesalt", cost)->Reveal()),
            "6d093c501fd5999645e0ea3bf620d7b8be7fd2db59c20d9fff9539da2bf57037");
}

TEST(Argon2idTest, RefusesCostsOutOfRange) {
  EXPECT_TRUE(Argon2Cost().IsWithinLimits());
  for (const Argon2Cost& cost :
       {Argon2Cost{.memory_kib = UINT32_MAX}, Argon2Cost{.memory_kib = 31}, Argon2Cost{.passes = 0},
        Argon2Cost{.passes = 17}, Argon2Cost{.lanes = 0}, Argon2Cost{.lanes = 17}}) {
    EXPECT_EQ(FailureOf(StretchPassword("password", "somesalt", cost).status()),
              Failure::kBadInput);
  }
}

// RFC 8032, section 7.1, test 2.
TEST(SignatureTest, KnownAnswer) {
  const SigningKey key(Key("4ccd089b28ff96da9db6c346ec114e0f5b8a319f35aba624da8cf6ed4fb8a6fb"));
  EXPECT_EQ(key.public_key().Hex(),
            "3d4017c3e843895a92b70aa74d1b7ebc9c982ccf2ec4968cc0cd55f12af4660c");
  const Signature signature = key.Sign("r");
  EXPECT_EQ(signature.Hex(),
            "92a009a9f0d4cab8720e820b5f642540a2b27b5416503f8fb3762223ebdb69da"
            "085ac1e43e15996e458f3613d0f11d8c387b2eaeb4302aeeb00d291612bb0c00");
  EXPECT_TRUE(IsSignedBy(key.public_key(), "r", signature));
  EXPECT_FALSE(IsSignedBy(key.public_key(), "s", signature));
  EXPECT_FALSE(IsSignedBy(key.public_key(), "r", Signature()));
  EXPECT_FALSE(IsSignedBy(SigningKey(SecretKey()).public_key(), "r", signature));
}

// RFC 7748, section 6.1.
TEST(AgreementTest, KnownAnswer) {
  const AgreementKey alice(Key("77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a"));
  const AgreementKey bob(Key("5dab087e624a8a4b79e17f8b83800ee66f3bb1292618b6fd1c2f8b27ff88e0eb"));
  EXPECT_EQ(alice.public_key().Hex(),
            "8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a");
  EXPECT_EQ(ToHex(alice.Agree(bob.public_key()).value().Reveal()),
            "4a5d9d5ba4ce2de1728e3bf480350f25e07e21c947d19e3376f09b3c1e161742");
}

TEST(KeyWrapTest, OpensOnlyUnchangedForItsRecipientAndContext) {
  SeededRandom random(4);
  const AgreementKey recipient(random.NewKey());
  const SecretKey key = random.NewKey();
  ASSERT_OK_AND_ASSIGN(const WrappedKey wrapped,
                       WrapKey(key, recipient.public_key(), "context", random));
  EXPECT_EQ(recipient.Unwrap(wrapped, "context").value().Reveal(), key.Reveal());
  EXPECT_FALSE(recipient.Unwrap(wrapped, "another"));
  EXPECT_FALSE(AgreementKey(random.NewKey()).Unwrap(wrapped, "context"));
  for (size_t i = 0; i < WrappedKey::kSize; ++i) {
    // X25519 ignores the top bit of a public key; only binding that key in catches this flip.
    WrappedKey flipped = wrapped;
    flipped.bytes[i] ^= '\x80';
    EXPECT_FALSE(recipient.Unwrap(flipped, "context")) << i;
  }
}

TEST(KeyWrapTest, RefusesKeysOfSmallOrder) {
  SeededRandom random(5);
  EXPECT_EQ(FailureOf(WrapKey(random.NewKey(), RecipientKey(), {}, random).status()),
            Failure::kBadInput);
  EXPECT_FALSE(AgreementKey(random.NewKey()).Unwrap(WrappedKey(), {}));
}

TEST(SystemRandomTest, DoesNotRepeat) {
  EXPECT_NE(SystemRandom().NewSalt(), SystemRandom().NewSalt());
}

}  // namespace
}  // namespace cipherfs
