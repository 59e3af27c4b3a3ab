#pragma once

#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/child.h"
#include "harness/scratch.h"

namespace lockgraph::bench {

// The path of a program in `folders` (with colons between), on PATH or in /usr/sbin.
std::optional<std::string> FindProgram(std::string_view name, std::string_view folders = "");

// The path for a Unix socket in the folder. Gives up where it is longer than a socket's can be.
std::string SocketPath(const ScratchFolder& folder, std::string_view name);

struct Launch {
  std::vector<std::string> command;  // Starts with the program's path.
  int stop_signal = SIGKILL;
  bool unprivileged = false;  // Where we are root, run it as `nobody` and give it the folder.
};

// Another program, running in a scratch folder with its output in a file there.
class Server {
 public:
  Server(const ScratchFolder& folder, Launch launch);
  ~Server() { Stop(); }

  // Both give up, with the end of the program's output, where it fails.
  void AwaitReady(const std::function<bool()>& ready);
  void AwaitExit();

  void Stop() { child_.Kill(launch_.stop_signal); }
  [[nodiscard]] pid_t pid() const { return child_.pid(); }

 private:
  void Explaining(const std::function<void()>& step) const;

  Launch launch_;
  std::string log_;
  Child child_;
};

}  // namespace lockgraph::bench
