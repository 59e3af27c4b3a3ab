#include "os/program/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "os/files.h"

namespace lockgraph::os {

std::vector<std::string> StartProgram(std::span<char*> arguments) {
  return {arguments.begin(), arguments.end()};
}

std::optional<int> TerminalRows() {
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0) return std::nullopt;
  return window.ws_row;
}

bool Feed(const char* command, std::string_view input) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  FILE* pipe = popen(command, "w");
  if (pipe == nullptr) FailIo("start", command);
  std::fwrite(input.data(), 1, input.size(), pipe);
  return pclose(pipe) == 0;
}

}  // namespace lockgraph::os
