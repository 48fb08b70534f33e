#include "tests/support/fault_proxy.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <pugixml.hpp>
#include <sstream>
#include <utility>

#include "storage/base/bytes.h"

namespace cipherfs {
namespace {

constexpr int kBadGateway = 502;
constexpr int kServiceUnavailable = 503;
constexpr size_t kSendBytes = 64 * kKiB;

bool Matches(const std::string& text, const std::string& pattern) {
  return pattern.empty() ||
         testing::Matcher<const std::string&>(testing::ContainsRegex(pattern)).Matches(text);
}

// The request is signed, so it is the answer that has to be cut.
void ShortenPage(size_t keys, std::string& xml) {
  pugi::xml_document document;
  document.load_buffer(xml.data(), xml.size());
  pugi::xml_node root = document.child("ListBucketResult");
  const auto contents = root.children("Contents");
  const std::vector<pugi::xml_node> entries(contents.begin(), contents.end());
  if (entries.size() <= keys) return;

  for (size_t i = keys; i < entries.size(); ++i) root.remove_child(entries[i]);
  root.child("IsTruncated").text() = true;
  root.remove_child("NextContinuationToken");
  // MinIO takes the last key, in base 64, as a token.
  root.append_child("NextContinuationToken").text() =
      absl::Base64Escape(entries[keys - 1].child_value("Key")).c_str();
  std::ostringstream text;
  document.save(text, "", pugi::format_raw);
  xml = text.str();
}

void WaitForHangUp(const LoopbackSocket& socket) {
  for (std::string ignored; socket.Receive(ignored);) ignored.clear();
}

}  // namespace

int FaultProxy::Traffic::Count(const std::string& pattern) const {
  return static_cast<int>(
      std::ranges::count_if(requests, [&](const auto& line) { return Matches(line, pattern); }));
}

FaultProxy::FaultProxy(uint16_t server_port)
    : server_port_(server_port), listener_(LoopbackSocket::Bind()) {
  listener_.Listen();
  acceptor_ = std::jthread([this] { AcceptClients(); });
}

FaultProxy::~FaultProxy() {
  listener_.Shutdown();
  acceptor_.join();
  DropConnections();
  std::list<Client> clients;  // Joined after the lock is gone.
  const MutexLock lock(mutex_);
  clients.swap(clients_);
}

void FaultProxy::Inject(Fault fault, int times, const std::string& pattern) {
  Rule rule{.pattern = pattern, .times = times, .fault = fault};
  if (fault == Fault::kSlowDown) {
    rule.answer =
        HttpMessage::Response(kServiceUnavailable, "<Error><Code>SlowDown</Code></Error>");
  }
  Add(std::move(rule));
}

void FaultProxy::Answer(HttpMessage response, int times, const std::string& pattern) {
  Add({.pattern = pattern, .times = times, .answer = std::move(response)});
}

void FaultProxy::EditAnswer(std::function<void(HttpMessage&)> edit, int times,
                            const std::string& pattern) {
  Add({.pattern = pattern, .times = times, .edit = std::move(edit)});
}

void FaultProxy::IgnoreRanges() {
  const MutexLock lock(mutex_);
  habits_.ignores_ranges = true;
}

void FaultProxy::ShortenPages(size_t keys) {
  const MutexLock lock(mutex_);
  habits_.page_keys = keys;
}

void FaultProxy::AddLatency(std::chrono::milliseconds each_request) {
  const MutexLock lock(mutex_);
  habits_.latency = each_request;
}

void FaultProxy::Heal() {
  const MutexLock lock(mutex_);
  rules_.clear();
  habits_ = {};
}

void FaultProxy::DropConnections() {
  const MutexLock lock(mutex_);
  for (const Client& client : clients_) client.socket.Shutdown();
}

FaultProxy::Traffic FaultProxy::traffic() const {
  const MutexLock lock(mutex_);
  return traffic_;
}

void FaultProxy::ResetTraffic() {
  const MutexLock lock(mutex_);
  traffic_ = {};
}

void FaultProxy::AcceptClients() {
  while (true) {
    LoopbackSocket socket = listener_.Accept();
    if (!socket.valid()) return;
    const MutexLock lock(mutex_);
    ++traffic_.connections;
    clients_.remove_if([](const Client& client) { return client.done; });
    Client& client = clients_.emplace_back(Client{.socket = std::move(socket)});
    client.thread = std::jthread([this, &client] { Serve(client); });
  }
}

void FaultProxy::Serve(Client& client) {
  while (ServeRequest(client.socket)) {
  }
  client.socket.Shutdown();
  const MutexLock lock(mutex_);
  client.done = true;
}

bool FaultProxy::ServeRequest(const LoopbackSocket& socket) {
  std::optional<HttpMessage> request = HttpMessage::ReadHead(socket);
  if (!request) return false;
  if (request->headers.erase("expect") > 0) socket.Send("HTTP/1.1 100 Continue\r\n\r\n");
  if (!request->ReadBody(socket)) return false;

  const Rule rule = Admit(*request);
  if (rule.fault == Fault::kStall) {
    WaitForHangUp(socket);
    return false;
  }
  if (rule.fault == Fault::kReset || rule.fault == Fault::kLostAnswer) {
    if (rule.fault == Fault::kLostAnswer) Forward(*std::move(request));
    socket.Reset();
    return false;
  }
  HttpMessage response = rule.answer ? *rule.answer : Forward(*std::move(request));
  if (rule.edit) rule.edit(response);
  if (!socket.Send(response.Head())) return false;
  if (rule.fault != Fault::kShortBody && rule.fault != Fault::kStallInBody) {
    return SendBody(socket, response.body);
  }
  SendBody(socket, std::string_view(response.body).substr(0, response.body.size() / 2));
  if (rule.fault == Fault::kStallInBody) WaitForHangUp(socket);
  return false;
}

FaultProxy::Rule FaultProxy::Admit(const HttpMessage& request) {
  const MutexLock lock(mutex_);
  traffic_.requests.push_back(request.start_line);
  traffic_.uploaded_bytes += request.body.size();
  for (Rule& rule : rules_) {
    if (rule.times > 0 && Matches(request.start_line, rule.pattern)) {
      --rule.times;
      return rule;
    }
  }
  return {};
}

HttpMessage FaultProxy::Forward(HttpMessage request) const {
  const Habits habits = [this] {
    const MutexLock lock(mutex_);
    return habits_;
  }();
  std::this_thread::sleep_for(habits.latency);
  if (habits.ignores_ranges) request.headers.erase("range");
  const bool lists = request.start_line.contains("list-type=2");

  // In HTTP/1.0 a body is never chunked, and ends with its connection.
  request.start_line.back() = '0';
  const LoopbackSocket server = LoopbackSocket::Connect(server_port_);
  if (server.Send(request.Head())) server.Send(request.body);
  std::optional<HttpMessage> response = HttpMessage::ReadHead(server);
  if (!response) return HttpMessage::Response(kBadGateway, "");
  while (server.Receive(response->body)) {
  }
  response->start_line.replace(0, response->start_line.find(' '), "HTTP/1.1");
  response->headers.erase("connection");
  if (lists && habits.page_keys) ShortenPage(*habits.page_keys, response->body);
  return *std::move(response);
}

bool FaultProxy::SendBody(const LoopbackSocket& socket, std::string_view body) {
  for (size_t offset = 0; offset < body.size(); offset += kSendBytes) {
    const std::string_view part = body.substr(offset, kSendBytes);
    {
      // First, so that a client never has bytes that are not counted yet.
      const MutexLock lock(mutex_);
      traffic_.downloaded_bytes += part.size();
    }
    link_.Take(part.size(), {});
    if (!socket.Send(part)) return false;
  }
  return true;
}

void FaultProxy::Add(Rule rule) {
  const MutexLock lock(mutex_);
  rules_.push_back(std::move(rule));
}

}  // namespace cipherfs
