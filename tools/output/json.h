#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cipherfs {

// A JSON object whose members keep their order. It spares the commands nlohmann-json's compile
// time.
class JsonObject {
 public:
  JsonObject();
  ~JsonObject();

  // Null if absent. JSON cannot hold bytes that are not UTF-8, so those become U+FFFD, and a second
  // member, NAME_base64, has the exact value.
  JsonObject& Text(const std::string& name, std::optional<std::string_view> value);
  JsonObject& Texts(const std::string& name, const std::vector<std::string>& values);
  JsonObject& Count(const std::string& name, std::optional<uint64_t> value);
  JsonObject& Integer(const std::string& name, int64_t value);
  JsonObject& Boolean(const std::string& name, bool value);

  // One line of printable ASCII, so that it is as safe on a terminal as other output.
  std::string ToString() const;

 private:
  std::unique_ptr<nlohmann::ordered_json> members_;
};

// Renders {"entries": [...], "next": TOKEN or null} piece by piece, so that a listing of any length
// is one object and is never held whole.
class JsonPage {
 public:
  std::string Entry(const JsonObject& entry);
  // The members of `more` follow "next".
  std::string End(const std::optional<std::string>& next,
                  const JsonObject& more = JsonObject()) const;

 private:
  bool started_ = false;
};

}  // namespace cipherfs
