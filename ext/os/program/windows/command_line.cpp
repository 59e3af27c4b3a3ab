#include "os/program/windows/command_line.h"

#include "core/error.h"
#include "os/paths.h"
#include "os/windows/win32.h"

namespace lockgraph::os {
namespace {

// Backslashes count double only before a quote.
std::string Quoted(const std::string& word) {
  if (!word.empty() && word.find_first_of(" \t\n\v\"") == std::string::npos) return word;
  std::string quoted = "\"";
  std::size_t backslashes = 0;
  for (const char letter : word) {
    if (letter == '"') quoted.append(backslashes + 1, '\\');
    backslashes = letter == '\\' ? backslashes + 1 : 0;
    quoted += letter;
  }
  return quoted.append(backslashes, '\\') + '"';
}

bool IsBatchFile(std::string name) {
  // Windows ignores dots and spaces at the end.
  name.erase(name.find_last_not_of(". ") + 1);
  const std::string ending = ToText(ToPath(name).extension());
  return SameWord(ending, ".bat") || SameWord(ending, ".cmd");
}

}  // namespace

std::wstring CommandLineOf(const std::vector<std::string>& command) {
  const bool is_batch = IsBatchFile(command.front());
  std::string line;
  for (const std::string& word : command) {
    if (is_batch && word.find_first_of("&|<>^%!\"\r\n") != std::string::npos) {
      Fail(Cause::kInvalid, Quote(word), " cannot be passed to a batch file, as cmd.exe would ",
           "interpret it; pass it in an environment variable");
    }
    line += (line.empty() ? "" : " ") + Quoted(word);
  }
  return Widen(line);
}

}  // namespace lockgraph::os
