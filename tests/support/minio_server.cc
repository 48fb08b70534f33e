#include "tests/support/minio_server.h"

#include <unistd.h>

#include <cstdlib>
#include <stdexcept>
#include <vector>

#include "storage/stores/s3_client.h"
#include "tests/support/loopback.h"

namespace cipherfs {
namespace {

constexpr const char* kAccessKey = "test-access-key";
constexpr const char* kSecretKey = "test/secret+key";
// Another program can take the free port before MinIO does.
constexpr int kStartAttempts = 3;

}  // namespace

bool MinioServer::IsInstalled() { return access(CIPHERFS_MINIO_PROGRAM, X_OK) == 0; }

MinioServer& MinioServer::Shared() {
  static MinioServer server;
  return server;
}

MinioServer::MinioServer(Transport transport) : transport_(transport) {
  if (transport == Transport::kTls) MakeCertificate();
  for (int attempt = 0; attempt < kStartAttempts; ++attempt) {
    if (TryToStart()) return;
  }
  throw std::runtime_error("MinIO did not start: " + process_->Finish().err);
}

std::string MinioServer::endpoint() const {
  return LoopbackEndpoint(port_, transport_ == Transport::kTls ? "https" : "http");
}

StoreOptions MinioServer::options() const {
  StoreOptions options{
      .credentials = S3Credentials{.access_key_id = kAccessKey, .secret_access_key = kSecretKey}};
  if (transport_ == Transport::kTls) options.http.ca_file = directory_ / "public.crt";
  return options;
}

std::map<std::string, std::string> MinioServer::environment() const {
  return {{"AWS_ACCESS_KEY_ID", kAccessKey},
          {"AWS_SECRET_ACCESS_KEY", kSecretKey},
          {"AWS_SESSION_TOKEN", ""}};
}

StoreUrl MinioServer::NewBucket() {
  StoreUrl url{.kind = StoreUrl::Kind::kS3,
               .bucket = "bucket-" + std::to_string(++buckets_),
               .endpoint = endpoint(),
               .region = kRegion};
  S3Client client(url, options());
  const auto create = [&] {
    const StatusOr<HttpResponse> response = client.Send({.method = "PUT"}, nullptr, {});
    return response.ok() && response->succeeded();
  };
  if (!Eventually(create)) throw std::runtime_error("MinIO did not make a bucket");
  return url;
}

void MinioServer::MakeCertificate() const {
  Process openssl({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                   "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=test", "-addext",
                   "subjectAltName=IP:127.0.0.1", "-keyout", "private.key", "-out", "public.crt"},
                  {.directory = directory_.path()});
  const Outcome outcome = openssl.Finish();
  if (outcome.code != 0) throw std::runtime_error("cannot make a certificate: " + outcome.err);
}

bool MinioServer::TryToStart() {
  port_ = LoopbackSocket::Bind().port();
  const std::vector<std::string> arguments = {CIPHERFS_MINIO_PROGRAM, "server",
                                              "--address=127.0.0.1:" + std::to_string(port_),
                                              "--certs-dir=" + directory_.path(), data_directory()};
  const ProcessOptions options{.environment = {{"HOME", directory_.path()},
                                               {"MINIO_BROWSER", "off"},
                                               {"MINIO_ROOT_PASSWORD", kSecretKey},
                                               {"MINIO_ROOT_USER", kAccessKey},
                                               {"MINIO_SITE_REGION", kRegion},
                                               {"MINIO_UPDATE", "off"}}};
  process_ = std::make_unique<Process>(arguments, options);
  return process_->WaitForError("API: " + endpoint());
}

}  // namespace cipherfs
