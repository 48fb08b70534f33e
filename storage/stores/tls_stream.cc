#include "storage/stores/tls_stream.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <utility>

#include "storage/crypto/openssl_support.h"
#include "storage/stores/bandwidth_limiter.h"
#include "storage/stores/waiting.h"

namespace cipherfs {
namespace {

using std::chrono::steady_clock;

constexpr size_t kRecordBytes = 16 * kKiB;
constexpr size_t kReadBufferBytes = 128 * kKiB;
constexpr long kMaxCertificateBytes = 2 * kKiB;

std::optional<VerifyingKey> KeyOf(const X509* certificate) {
  const EVP_PKEY* key = certificate == nullptr ? nullptr : X509_get0_pubkey(certificate);
  if (key == nullptr || EVP_PKEY_get_id(key) != EVP_PKEY_ED25519) return std::nullopt;
  return PublicHalfOf<VerifyingKey>(*key);
}

// OpenSSL goes on to check that the other end holds the private half.
int Verify(X509_STORE_CTX* chain, void* context) {
  const std::optional<VerifyingKey> key = KeyOf(X509_STORE_CTX_get0_cert(chain));
  if (key && static_cast<const TlsContext*>(context)->Trusts(*key)) return 1;
  X509_STORE_CTX_set_error(chain, X509_V_ERR_CERT_REJECTED);
  return 0;
}

OpenSslPointer<X509> CertificateOf(EVP_PKEY& key) {
  OpenSslPointer<X509> certificate(X509_new(), X509_free);
  RequireOpenSsl(certificate &&
                     X509_gmtime_adj(X509_getm_notBefore(certificate.get()), 0) != nullptr &&
                     X509_gmtime_adj(X509_getm_notAfter(certificate.get()), 0) != nullptr &&
                     X509_set_pubkey(certificate.get(), &key) == 1 &&
                     X509_sign(certificate.get(), &key, nullptr) > 0,
                 "make a certificate");
  return certificate;
}

// OpenSSL's own writer would raise SIGPIPE in a program that uses this library.
const BIO_METHOD* QuietWriter() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "socket");
    RequireOpenSsl(made != nullptr, "make a writer");
    BIO_meth_set_ctrl(
        made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    BIO_meth_set_write(made, [](BIO* bio, const char* bytes, int size) {
      const int socket = static_cast<const Socket*>(BIO_get_data(bio))->descriptor();
      const ssize_t count = send(socket, bytes, static_cast<size_t>(size), MSG_NOSIGNAL);
      BIO_clear_retry_flags(bio);
      if (count < 0 && errno == EAGAIN) BIO_set_retry_write(bio);
      return static_cast<int>(count);
    });
    return made;
  }();
  return method;
}

Status Explain(unsigned long error) {
  switch (ERR_GET_REASON(error)) {
    case SSL_R_CERTIFICATE_VERIFY_FAILED:
      return Fail(Failure::kNotPermitted,
                  "what answers there is not a member that this device knows");
    case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
      return Fail(Failure::kNotPermitted,
                  "it refuses this device, which is revoked, or not approved as far as it knows");
    case 0:
    case SSL_R_UNEXPECTED_EOF_WHILE_READING:
      return Fail(Failure::kOther, "the connection was lost");
    default:
      return Fail(Failure::kOther,
                  "the connection failed; check that the address is a cipherfs mount's");
  }
}

SocketWait NextWait(const TlsStream::Pace& pace) {
  return {std::min(pace.deadline, steady_clock::now() + pace.stall), pace.call.stop};
}

size_t NextSize(size_t left, const StoreCall& call) {
  const size_t size = std::min(left, kRecordBytes);
  return call.limiter == nullptr ? size : call.limiter->TakeUpTo(size, call.stop);
}

}  // namespace

TlsContext::TlsContext(PeerIdentity identity)
    : identity_(std::move(identity)), context_(SSL_CTX_new(TLS_method()), SSL_CTX_free) {
  const auto key = LoadPrivateKey(EVP_PKEY_ED25519, identity_.key->seed_.get().Reveal());
  SSL_CTX* context = context_.get();
  RequireOpenSsl(context != nullptr &&
                     SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
                     SSL_CTX_use_certificate(context, CertificateOf(*key).get()) == 1 &&
                     SSL_CTX_use_PrivateKey(context, key.get()) == 1,
                 "set up TLS");
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  SSL_CTX_set_cert_verify_callback(context, Verify, this);
  SSL_CTX_set_max_cert_list(context, kMaxCertificateBytes);
  // A resumed session would skip the check of the key.
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_read_ahead(context, 1);
  SSL_CTX_set_default_read_buffer_len(context, kReadBufferBytes);
}

TlsStream::TlsStream(const TlsContext& context, Socket socket)
    : socket_(std::move(socket)), ssl_(SSL_new(context.context_.get()), SSL_free) {
  BIO* writer = BIO_new(QuietWriter());
  RequireOpenSsl(ssl_ && writer != nullptr && SSL_set_rfd(ssl_.get(), socket_.descriptor()) == 1,
                 "start TLS");
  BIO_set_data(writer, &socket_);
  BIO_set_init(writer, 1);
  SSL_set0_wbio(ssl_.get(), writer);
}

StatusOr<std::unique_ptr<TlsStream>> TlsStream::Start(const TlsContext& context, Socket socket,
                                                      Side side, const SocketWait& wait) {
  std::unique_ptr<TlsStream> stream(new TlsStream(context, std::move(socket)));
  SSL* ssl = stream->ssl_.get();
  CFS_RETURN_IF_ERROR(stream->Drive(
      [&] { return side == Side::kClient ? SSL_connect(ssl) : SSL_accept(ssl); }, wait));
  const std::optional<VerifyingKey> key = KeyOf(SSL_get0_peer_certificate(ssl));
  if (!key) return Explain(0);
  stream->other_key_ = *key;
  return stream;
}

Status TlsStream::Drive(absl::FunctionRef<int()> step, const SocketWait& wait) {
  CFS_RETURN_IF_ERROR(CheckNotStopped(wait.stop));
  while (true) {
    ERR_clear_error();
    const int result = step();
    if (result == 1) return Ok();
    const int need = SSL_get_error(ssl_.get(), result);
    if (need != SSL_ERROR_WANT_READ && need != SSL_ERROR_WANT_WRITE) {
      const unsigned long error = ERR_peek_error();
      ERR_clear_error();
      return Explain(error);
    }
    CFS_RETURN_IF_ERROR(socket_.Await(need == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, wait));
  }
}

Status TlsStream::Read(MutableBytes out, const Pace& pace) {
  // A read ends with its TLS record, which may leave some of the limiter's grant.
  for (size_t count = 0, granted = 0; !out.empty(); out = out.subspan(count), granted -= count) {
    if (granted == 0) granted = NextSize(out.size(), pace.call);
    CFS_RETURN_IF_ERROR(Drive([&] { return SSL_read_ex(ssl_.get(), out.data(), granted, &count); },
                              NextWait(pace)));
    if (pace.call.received_bytes != nullptr) *pace.call.received_bytes += count;
  }
  return Ok();
}

Status TlsStream::Write(std::string_view bytes, const Pace& pace) {
  for (size_t count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
    const size_t size = NextSize(bytes.size(), pace.call);
    CFS_RETURN_IF_ERROR(Drive([&] { return SSL_write_ex(ssl_.get(), bytes.data(), size, &count); },
                              NextWait(pace)));
  }
  return Ok();
}

}  // namespace cipherfs
