#include "harness/server.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "harness/timing.h"

namespace lockgraph::bench {
namespace {

void BecomeNobody(const std::string& folder) {
  const passwd* user = getpwnam("nobody");
  if (user == nullptr) GiveUp("there is no user 'nobody' to run it as");
  Checked(chown(folder.c_str(), user->pw_uid, user->pw_gid), "chown");
  Checked(setgroups(0, nullptr), "setgroups");
  Checked(setgid(user->pw_gid), "setgid");
  Checked(setuid(user->pw_uid), "setuid");
}

void BecomeProgram(Launch& launch, const std::string& folder, const std::string& log) {
  const pid_t parent = getppid();
  const int output = Checked(creat(log.c_str(), 0600), "cannot write its log");
  dup2(Checked(open("/dev/null", O_RDONLY), "/dev/null"), STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  Checked(chdir(folder.c_str()), "chdir");
  if (launch.unprivileged && geteuid() == 0) BecomeNobody(folder);
  DieWith(parent, launch.stop_signal);  // After the change of user, which clears it.
  std::vector<char*> arguments;
  for (std::string& argument : launch.command) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  Checked(execv(arguments[0], arguments.data()), "cannot run it");
}

std::string NewLogName() {
  static int logs = 0;
  return Concat("output-", ++logs, ".log");
}

}  // namespace

std::optional<std::string> FindProgram(std::string_view name, std::string_view folders) {
  const char* path = std::getenv("PATH");
  std::istringstream places(Concat(folders, ":", path != nullptr ? path : "", ":/usr/sbin"));
  for (std::string place; std::getline(places, place, ':');) {
    const std::string program = Concat(place, "/", name);
    if (!place.empty() && access(program.c_str(), X_OK) == 0) {
      return std::filesystem::absolute(program);
    }
  }
  return std::nullopt;
}

std::string SocketPath(const ScratchFolder& folder, std::string_view name) {
  std::string path = folder.File(name);
  if (path.size() >= sizeof(sockaddr_un::sun_path)) {
    GiveUp(Quote(path), " is too long for a Unix socket; set TMPDIR to a shorter path");
  }
  return path;
}

Server::Server(const ScratchFolder& folder, Launch launch)
    : launch_(std::move(launch)),
      log_(folder.File(NewLogName())),
      child_([&] { BecomeProgram(launch_, folder.path(), log_); }) {}

void Server::AwaitReady(const std::function<bool()>& ready) {
  Explaining([&] {
    Await("it to start", [&] {
      if (child_.Finished()) GiveUp("it exited");
      return ready();
    });
  });
}

void Server::AwaitExit() {
  Explaining([&] { Await("it to finish", [&] { return child_.Finished(); }); });
}

void Server::Explaining(const std::function<void()>& step) const {
  constexpr std::size_t kShownLines = 5;
  try {
    step();
  } catch (const std::exception& error) {
    std::ifstream log(log_);
    std::vector<std::string> lines;
    for (std::string line; std::getline(log, line);) lines.push_back(line);
    std::string message = Concat(Printable(launch_.command.front()), ": ", error.what());
    for (std::size_t index = lines.size() - std::min(lines.size(), kShownLines);
         index < lines.size(); ++index) {
      message += "\n  " + Printable(lines[index]);
    }
    GiveUp(message);
  }
}

}  // namespace lockgraph::bench
