#include "storage/stores/http_client.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <curl/curl.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <new>
#include <utility>

#include "storage/stores/bandwidth_limiter.h"
#include "storage/stores/retry.h"
#include "storage/stores/waiting.h"

namespace cipherfs {
namespace {

using std::chrono::milliseconds;
using std::chrono::steady_clock;

// Large enough to need few system calls, and small enough to stay in the processor's cache.
constexpr long kBufferBytes = 256 * kKiB;
constexpr size_t kMaxKeptBodyBytes = 64 * kKiB;
constexpr size_t kMaxIdleSessions = 32;

template <class T>
T* Allocated(T* pointer) {
  if (pointer == nullptr) throw std::bad_alloc();
  return pointer;
}

bool IsLoopback(const std::string& host) {
  const std::string name = host.substr(0, host.find(':'));
  return name == "localhost" || name == "127.0.0.1" || host.starts_with("[::1]");
}

// One request and its response.
class Exchange {
 public:
  Exchange(const HttpRequest& request, HttpReceiver* receiver, const StoreCall& call,
           const HttpOptions& options)
      : request_(request), receiver_(receiver), call_(call), options_(options) {
    DescribeRequest();
    DescribeConnection();
  }

  StatusOr<HttpResponse> Run(CURLM* multi) {
    CFS_RETURN_IF_ERROR(Check(curl_multi_add_handle(multi, easy_.get())));
    const absl::Cleanup remove = [&] { curl_multi_remove_handle(multi, easy_.get()); };
    CFS_RETURN_IF_ERROR(Drive(multi));

    int remaining = 0;
    const CURLMsg* done = curl_multi_info_read(multi, &remaining);
    const CURLcode code = done == nullptr ? CURLE_FAILED_INIT : done->data.result;
    if (code != CURLE_OK && !has_enough_) return Explain(code);
    if (!started_) Start();
    return std::move(response_);
  }

 private:
  template <class T>
  void Set(CURLoption option, T value) {
    curl_easy_setopt(easy_.get(), option, value);
  }

  void DescribeRequest() {
    const std::string url = absl::StrCat(request_.scheme, "://", request_.host, request_.path,
                                         request_.query.empty() ? "" : "?", request_.query);
    Set(CURLOPT_URL, url.c_str());
    for (const auto& [name, value] : request_.headers) {
      const std::string line = absl::StrCat(name, ": ", value);
      headers_.reset(Allocated(curl_slist_append(headers_.release(), line.c_str())));
    }
    Set(CURLOPT_HTTPHEADER, headers_.get());
    Set(CURLOPT_USERAGENT, "cipherfs");
    Set(CURLOPT_WRITEFUNCTION, &Receive);
    Set(CURLOPT_WRITEDATA, this);
    if (request_.method != "PUT") {
      Set(CURLOPT_CUSTOMREQUEST, request_.method.c_str());
      Set(CURLOPT_BUFFERSIZE, kBufferBytes);
      return;
    }
    Set(CURLOPT_UPLOAD, 1L);
    Set(CURLOPT_UPLOAD_BUFFERSIZE, kBufferBytes);
    Set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(request_.body.size()));
    Set(CURLOPT_READFUNCTION, &Supply);
    Set(CURLOPT_READDATA, this);
    Set(CURLOPT_SEEKFUNCTION, &Rewind);
    Set(CURLOPT_SEEKDATA, this);
  }

  void DescribeConnection() {
    Set(CURLOPT_ERRORBUFFER, error_.data());
    Set(CURLOPT_NOSIGNAL, 1L);
    // Or else giving up on a request waits for its name look-up.
    Set(CURLOPT_QUICK_EXIT, 1L);
    // HTTP/2 would cost a copy of every byte, for one stream on each connection.
    Set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
    Set(CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(options_.connect_timeout.count()));
    Set(CURLOPT_OPENSOCKETFUNCTION, &OpenSocket);
    Set(CURLOPT_PREREQFUNCTION, &Connected);
    Set(CURLOPT_PREREQDATA, this);
    if (IsLoopback(request_.host)) Set(CURLOPT_NOPROXY, "*");
    if (!options_.ca_file.empty()) Set(CURLOPT_CAINFO, options_.ca_file.c_str());
  }

  // libcurl's own low-speed limit would count the limiter's waits as a stall.
  Status Drive(CURLM* multi) {
    const std::stop_callback wake(call_.stop, [multi] { curl_multi_wakeup(multi); });
    stalls_at_ = steady_clock::now() + options_.connect_timeout + options_.stall_timeout;
    while (true) {
      int running = 0;
      CFS_RETURN_IF_ERROR(Check(curl_multi_perform(multi, &running)));
      CFS_RETURN_IF_ERROR(CheckNotStopped(call_.stop));
      if (running == 0) return Ok();
      const auto left = std::chrono::ceil<milliseconds>(stalls_at_ - steady_clock::now());
      if (left <= milliseconds::zero()) {
        return Transient(absl::StrCat(request_.host, " stopped answering; check the network"));
      }
      CFS_RETURN_IF_ERROR(
          Check(curl_multi_poll(multi, nullptr, 0, static_cast<int>(left.count()), nullptr)));
    }
  }

  void NoteProgress() { stalls_at_ = steady_clock::now() + options_.stall_timeout; }

  std::string Header(const char* name) const {
    curl_header* header = nullptr;
    const CURLHcode code = curl_easy_header(easy_.get(), name, 0, CURLH_HEADER, -1, &header);
    return code == CURLHE_OK ? header->value : "";
  }

  bool Start() {
    started_ = true;
    long status = 0;
    curl_off_t length = -1;
    curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(easy_.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    response_.status = static_cast<int>(status);
    if (length >= 0) response_.content_length = length;
    const time_t date = curl_getdate(Header("date").c_str(), nullptr);
    if (date >= 0) response_.date_seconds = date;
    response_.content_range = Header("content-range");
    response_.bucket_region = Header("x-amz-bucket-region");
    if (!response_.succeeded()) receiver_ = nullptr;
    return receiver_ == nullptr || receiver_->Start(response_);
  }

  bool Take(std::string_view bytes) {
    if (!started_ && !Start()) return false;
    if (receiver_ == nullptr) {
      response_.body += bytes;
      return response_.body.size() < kMaxKeptBodyBytes;
    }
    if (call_.limiter != nullptr) call_.limiter->Take(bytes.size(), call_.stop);
    if (call_.received_bytes != nullptr) *call_.received_bytes += bytes.size();
    return receiver_->Take(bytes);
  }

  static size_t Receive(char* bytes, size_t /*one*/, size_t size, void* self) {
    Exchange& exchange = *static_cast<Exchange*>(self);
    exchange.has_enough_ = !exchange.Take({bytes, size});
    exchange.NoteProgress();
    return exchange.has_enough_ || exchange.call_.stop.stop_requested() ? CURL_WRITEFUNC_ERROR
                                                                        : size;
  }

  static size_t Supply(char* out, size_t /*one*/, size_t size, void* self) {
    Exchange& exchange = *static_cast<Exchange*>(self);
    const StoreCall& call = exchange.call_;
    std::string_view next = exchange.request_.body.substr(exchange.sent_bytes_, size);
    if (call.limiter != nullptr)
      next = next.substr(0, call.limiter->TakeUpTo(next.size(), call.stop));
    if (call.stop.stop_requested()) return CURL_READFUNC_ABORT;
    exchange.sent_bytes_ += next.size();
    exchange.NoteProgress();
    return next.copy(out, next.size());
  }

  // libcurl starts again when the server had closed a kept connection.
  static int Rewind(void* self, curl_off_t offset, int origin) {
    if (offset != 0 || origin != SEEK_SET) return CURL_SEEKFUNC_CANTSEEK;
    static_cast<Exchange*>(self)->sent_bytes_ = 0;
    return CURL_SEEKFUNC_OK;
  }

  static int Connected(void* self, char* /*ip*/, char* /*local_ip*/, int /*port*/,
                       int /*local_port*/) {
    static_cast<Exchange*>(self)->NoteProgress();
    return CURL_PREREQFUNC_OK;
  }

  static curl_socket_t OpenSocket(void* /*unused*/, curlsocktype /*purpose*/,
                                  curl_sockaddr* address) {
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
  }

  static Status Check(CURLMcode code) {
    return code == CURLM_OK ? Ok() : Fail(Failure::kUnreachable, curl_multi_strerror(code));
  }

  Status Explain(CURLcode code) const {
    const std::string detail = error_.front() == '\0' ? curl_easy_strerror(code) : error_.data();
    const auto say = [&](absl::string_view what, absl::string_view advice) {
      return absl::StrCat(what, " ", request_.host, " (", detail, "); ", advice);
    };
    switch (code) {
      case CURLE_COULDNT_RESOLVE_HOST:
      case CURLE_COULDNT_RESOLVE_PROXY:
      case CURLE_COULDNT_CONNECT:
      case CURLE_OPERATION_TIMEDOUT:
        return Transient(say("no connection to", "check the network and the endpoint"));
      case CURLE_SSL_CONNECT_ERROR:
        return Transient(say("no TLS connection to",
                             "if it speaks plain HTTP, start the endpoint with http://"));
      case CURLE_PEER_FAILED_VERIFICATION:
      case CURLE_SSL_CACERT_BADFILE:
        return Fail(Failure::kUnreachable,
                    say("cannot trust the certificate of",
                        "check the endpoint, this machine's clock and the trusted authorities"));
      case CURLE_UNSUPPORTED_PROTOCOL:
      case CURLE_URL_MALFORMAT:
      case CURLE_WEIRD_SERVER_REPLY:
        return Fail(Failure::kUnreachable, say("no HTTP answer from", "check the endpoint"));
      default:
        return Transient(say("lost the connection to", "check the network"));
    }
  }

  const HttpRequest& request_;
  HttpReceiver* receiver_;
  const StoreCall& call_;
  const HttpOptions& options_;

  HttpResponse response_;
  size_t sent_bytes_ = 0;
  bool started_ = false;
  bool has_enough_ = false;
  steady_clock::time_point stalls_at_;

  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> easy_{Allocated(curl_easy_init()), curl_easy_cleanup};
};

}  // namespace

void HttpClient::CloseSession::operator()(void* multi) const { curl_multi_cleanup(multi); }

HttpClient::HttpClient(HttpOptions options) : options_(std::move(options)) {}

StatusOr<HttpResponse> HttpClient::Send(const HttpRequest& request, HttpReceiver* receiver,
                                        const StoreCall& call) {
  static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (kStarted != CURLE_OK) return Fail(Failure::kUnreachable, curl_easy_strerror(kStarted));

  Session session = TakeSession();
  StatusOr<HttpResponse> response = Exchange(request, receiver, call, options_).Run(session.get());
  if (response.ok()) {
    Keep(std::move(session));
  } else if (!absl::IsCancelled(response.status())) {
    // After a change of network, every kept connection would stall in its turn.
    const MutexLock lock(mutex_);
    idle_sessions_.clear();
  }
  return response;
}

HttpClient::Session HttpClient::TakeSession() {
  const MutexLock lock(mutex_);
  if (idle_sessions_.empty()) return Session(Allocated(curl_multi_init()));
  Session session = std::move(idle_sessions_.back());
  idle_sessions_.pop_back();
  return session;
}

void HttpClient::Keep(Session session) {
  const MutexLock lock(mutex_);
  if (idle_sessions_.size() < kMaxIdleSessions) idle_sessions_.push_back(std::move(session));
}

}  // namespace cipherfs
