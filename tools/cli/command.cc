#include "tools/cli/command.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "tools/output/console.h"

namespace cipherfs {
namespace {

std::string Overview(std::span<const Command> commands) {
  constexpr size_t kNameColumns = 12;
  std::string text =
      "An encrypted directory that keeps every saved version of every file.\n"
      "Usage: cipherfs COMMAND [OPTIONS] ...\n\nCommands:\n";
  for (const Command& command : commands) {
    std::string name = "  " + command.name;
    name.resize(std::max(kNameColumns, name.size() + 1), ' ');
    text += name + command.summary + "\n";
  }
  return text + "\n'cipherfs COMMAND --help' describes a command.\n";
}

CLI::Option* Declare(const Parameter& parameter, CLI::App& parser) {
  if (parameter.is_flag()) {
    return parser.add_flag(parameter.name)->description(parameter.help)->disable_flag_override();
  }
  CLI::Option* option = parser.add_option(parameter.name)->description(parameter.help);
  option->type_name(parameter.value)->required(parameter.count == Parameter::Count::kRequired);
  return parameter.count == Parameter::Count::kRepeated ? option->take_all() : option;
}

// Each command has a parser to itself. As subcommands of one, they would take a key such as "++"
// for syntax.
Status Run(const Command& command, std::span<const std::string> words, Preparation prepare) {
  CLI::App parser(command.summary, "cipherfs " + command.name);
  parser.get_formatter()->label("REQUIRED", "");  // The usage line shows that.
  parser.footer("Example: cipherfs " + command.name + " " + command.example);
  std::map<std::string, const CLI::Option*> options;
  for (const Parameter& parameter : command.parameters) {
    options[parameter.name] = Declare(parameter, parser);
  }
  try {
    parser.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::CallForHelp&) {
    return Print(parser.help());
  } catch (const CLI::ParseError& error) {
    return Fail(Failure::kBadInput,
                std::string(error.what()) + "; see 'cipherfs " + command.name + " --help'");
  }

  Arguments arguments;
  for (const auto& [name, option] : options) {
    for (const std::string& value : option->results()) arguments.Add(name, value);
  }
  if (prepare != nullptr) CFS_RETURN_IF_ERROR(prepare(arguments));
  return command.run(arguments);
}

Status NotACommand(std::span<const Command> commands, const std::string& word) {
  const auto meant = std::ranges::find_if(commands, [&](const Command& command) {
    return std::ranges::contains(command.guesses, word);
  });
  return Fail(Failure::kBadInput,
              "'" + word + "' is not a command; " +
                  (meant == commands.end() ? "'cipherfs --help' lists them"
                                           : "try 'cipherfs " + meant->name + "'"));
}

}  // namespace

Status RunCommandLine(std::span<const Command> commands, std::span<const std::string> words,
                      Preparation prepare) {
  if (words.empty())
    return Fail(Failure::kBadInput, "name a command; 'cipherfs --help' lists them");
  if (words[0] == "--version") return Print("cipherfs " CIPHERFS_VERSION "\n");
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
    const auto topic = std::ranges::find(commands, words.back(), &Command::name);
    if (topic == commands.end()) return Print(Overview(commands));
    return Run(*topic, std::vector<std::string>{"--help"}, nullptr);
  }
  const auto command = std::ranges::find(commands, words[0], &Command::name);
  if (command == commands.end()) return NotACommand(commands, words[0]);
  return Run(*command, words.subspan(1), prepare);
}

}  // namespace cipherfs
