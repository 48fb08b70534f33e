#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "tools/describe/describe.h"

namespace cipherfs {
namespace {

// For bash and zsh.
std::string Quoted(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"'", "'\\''"}}) + "'";
}

std::string FishQuoted(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"'", "\\'"}}) + "'";
}

std::string ChoicesOf(const Parameter& parameter) { return absl::StrJoin(parameter.choices, " "); }

std::string ZshSpecification(const Parameter& parameter) {
  const auto escaped = [](const std::string& text) {
    return absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"[", "\\["}, {"]", "\\]"}, {":", "\\:"}});
  };
  const std::string action =
      parameter.choices.empty() ? "_files" : "(" + ChoicesOf(parameter) + ")";
  if (!parameter.is_option()) return absl::StrCat(":", escaped(parameter.help), ":", action);
  const std::string option = absl::StrCat(parameter.count == Parameter::Count::kRepeated ? "*" : "",
                                          parameter.name, "[", escaped(parameter.help), "]");
  return parameter.is_flag() ? option
                             : absl::StrCat(option, ":", escaped(parameter.value), ":", action);
}

}  // namespace

std::string BashCompletion(std::span<const Command> commands) {
  std::string cases;
  std::string names;
  for (const Command& command : commands) {
    absl::StrAppend(&names, command.name, " ");
    std::string options = "--help";
    for (const Parameter& parameter : command.parameters) {
      if (parameter.is_option()) absl::StrAppend(&options, " ", parameter.name);
      if (parameter.choices.empty()) continue;
      // Only a first operand has choices, so it follows the command's name.
      absl::StrAppend(&cases, "    *,", command.name, ",",
                      parameter.is_option() ? parameter.name : command.name, ",");
      absl::StrAppend(&cases, ") words=", Quoted(ChoicesOf(parameter)), " ;;\n");
    }
    absl::StrAppend(&cases, "    *,", command.name, ",*,-) words=", Quoted(options), " ;;\n");
  }
  return absl::StrCat(R"(_cipherfs() {
  local words= dash=
  [[ $2 != -* ]] || dash=-
  case $COMP_CWORD,${COMP_WORDS[1]},$3,$dash in
    1,*) words=)",
                      Quoted(names + "--help --version"), " ;;\n", cases, R"(  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}
complete -o default -F _cipherfs cipherfs
)");
}

std::string ZshCompletion(std::span<const Command> commands) {
  std::string names;
  std::string cases;
  for (const Command& command : commands) {
    absl::StrAppend(&names, "  ", Quoted(command.name + ":" + command.summary), "\n");
    absl::StrAppend(&cases, "  ", command.name, ") _arguments -S '--help[Describe this command]'");
    for (const Parameter& parameter : command.parameters)
      absl::StrAppend(&cases, " \\\n    ", Quoted(ZshSpecification(parameter)));
    cases += " ;;\n";
  }
  return absl::StrCat("#compdef cipherfs\n\nlocal -a names=(\n", names, R"()
if ((CURRENT == 2)); then
  _describe command names
  return
fi
shift words
((CURRENT--))
case $words[1] in
)",
                      cases, "esac\n");
}

std::string FishCompletion(std::span<const Command> commands) {
  std::string script =
      R"(# Whether the command is $argv[1] and, if $argv[2] is given, that many words are complete.
function __cipherfs_at
    set -l words (commandline -opc)
    test "$words[2]" = $argv[1]; and begin
        test -z "$argv[2]"; or test (count $words) = $argv[2]
    end
end
)";
  for (const Command& command : commands) {
    absl::StrAppend(&script, "complete -c cipherfs -n __fish_use_subcommand -f -a ", command.name,
                    " -d ", FishQuoted(command.summary), "\n");
    for (const Parameter& parameter : command.parameters) {
      if (!parameter.is_option() && parameter.choices.empty()) continue;
      absl::StrAppend(&script, "complete -c cipherfs -n '__cipherfs_at ", command.name,
                      parameter.is_option() ? "'" : " 2'");
      if (parameter.is_option()) {
        const bool is_long = parameter.name.starts_with("--");
        absl::StrAppend(&script, is_long ? " -l " : " -s ", parameter.name.substr(is_long ? 2 : 1),
                        parameter.is_flag() ? "" : " -r", " -d ", FishQuoted(parameter.help));
      }
      if (!parameter.choices.empty())
        absl::StrAppend(&script, " -f -a ", FishQuoted(ChoicesOf(parameter)));
      script += "\n";
    }
  }
  return script;
}

}  // namespace cipherfs
