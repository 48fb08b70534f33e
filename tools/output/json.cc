#include "tools/output/json.h"

#include <absl/strings/escaping.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "tools/output/text.h"

namespace cipherfs {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kPageStart = R"({"entries":[)";

std::string Dump(const Json& value) {
  return value.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace

JsonObject::JsonObject() : members_(std::make_unique<Json>(Json::value_t::object)) {}
JsonObject::~JsonObject() = default;

JsonObject& JsonObject::Text(const std::string& name, std::optional<std::string_view> value) {
  (*members_)[name] = value ? Json(*value) : Json();
  if (value && !IsUtf8(*value)) {
    (*members_)[name + "_base64"] = absl::Base64Escape({value->data(), value->size()});
  }
  return *this;
}

JsonObject& JsonObject::Texts(const std::string& name, const std::vector<std::string>& values) {
  (*members_)[name] = values;
  return *this;
}

JsonObject& JsonObject::Count(const std::string& name, std::optional<uint64_t> value) {
  (*members_)[name] = value ? Json(*value) : Json();
  return *this;
}

JsonObject& JsonObject::Integer(const std::string& name, int64_t value) {
  (*members_)[name] = value;
  return *this;
}

JsonObject& JsonObject::Boolean(const std::string& name, bool value) {
  (*members_)[name] = value;
  return *this;
}

std::string JsonObject::ToString() const { return Dump(*members_); }

std::string JsonPage::Entry(const JsonObject& entry) {
  return (std::exchange(started_, true) ? "," : kPageStart) + ("\n" + entry.ToString());
}

std::string JsonPage::End(const std::optional<std::string>& next, const JsonObject& more) const {
  const std::string rest = more.ToString().substr(1);
  return std::string(started_ ? "\n" : kPageStart) + R"(],"next":)" +
         Dump(next ? Json(*next) : Json()) + (rest == "}" ? "" : ",") + rest + "\n";
}

}  // namespace cipherfs
