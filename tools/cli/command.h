#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/base/status.h"

// Commands described as data, from which the parser, the help, the manual page and the completions
// are made.

namespace cipherfs {

struct Parameter {
  enum class Count : uint8_t { kOptional, kRequired, kRepeated };

  std::string name;   // "KEY" is an operand; "--limit" and "-o" are options.
  std::string value;  // What the help calls an option's value. An option without one is a flag.
  std::string help;
  Count count = Count::kOptional;
  std::vector<std::string> choices = {};  // What a shell offers, in place of file names.

  bool is_option() const { return name.starts_with('-'); }
  bool is_flag() const { return is_option() && value.empty(); }
};

// What the user gave, by parameter name.
class Arguments {
 public:
  void Add(const std::string& name, std::string value) {
    values_[name].push_back(std::move(value));
  }

  void Replace(const std::string& name, std::string value) { values_[name] = {std::move(value)}; }
  bool Has(const std::string& name) const { return values_.contains(name); }
  // For a required parameter.
  const std::string& operator[](const std::string& name) const { return values_.at(name).front(); }
  std::optional<std::string> Find(const std::string& name) const {
    return Has(name) ? std::optional((*this)[name]) : std::nullopt;
  }
  std::span<const std::string> All(const std::string& name) const {
    return Has(name) ? values_.at(name) : std::span<const std::string>();
  }

 private:
  std::map<std::string, std::vector<std::string>> values_;
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<Parameter> parameters;
  Status (*run)(const Arguments& arguments) = nullptr;
  std::string example;                    // What follows "cipherfs NAME".
  std::vector<std::string> guesses = {};  // What people try in place of its name.
};

// Runs the command that `words`, the arguments of the program, name, or prints the help that they
// ask for. A mistake in them is Failure::kBadInput. `prepare` sees the arguments first.
using Preparation = Status (*)(Arguments& arguments);
Status RunCommandLine(std::span<const Command> commands, std::span<const std::string> words,
                      Preparation prepare = nullptr);

}  // namespace cipherfs
