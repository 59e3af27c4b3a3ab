#include "harness/scratch.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "harness/child.h"
#include "harness/report.h"

namespace lockgraph::bench {
namespace {

std::string& ScratchRoot() {
  static std::string root;
  return root;
}

// Returns its status, having killed it if one of the other signals came first.
int WatchRunner(pid_t runner, const sigset_t& signals, int& stop_signal) {
  int status = 0;
  while (waitpid(runner, &status, WNOHANG) == 0) {
    const int signal = sigwaitinfo(&signals, nullptr);
    if (signal < 0 || signal == SIGCHLD) continue;
    stop_signal = signal;
    kill(runner, SIGKILL);
  }
  return status;
}

}  // namespace

int RunAndCleanUp(const std::function<int()>& body) {
  sigset_t signals;
  sigset_t before;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT}) sigaddset(&signals, signal);
  sigprocmask(SIG_BLOCK, &signals, &before);
  // Orphans become our children, so we can wait until no one writes to the folder.
  Checked(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");

  ScratchRoot() = std::filesystem::absolute(std::filesystem::temp_directory_path());
  const ScratchFolder root;
  ScratchRoot() = root.path();
  // A server that runs as another user has to reach its own folder.
  Checked(chmod(root.path().c_str(), 0711), "chmod");

  const pid_t self = getpid();
  const pid_t runner = Checked(fork(), "cannot start a process");
  if (runner == 0) {
    DieWith(self, SIGKILL);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    _exit(body());
  }
  int stop_signal = 0;
  const int status = WatchRunner(runner, signals, stop_signal);
  while (wait(nullptr) > 0) {
  }
  Progress("");
  if (stop_signal != 0) return 128 + stop_signal;
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  if (WTERMSIG(status) == SIGINT || WTERMSIG(status) == SIGPIPE) return 128 + WTERMSIG(status);
  GiveUp("the benchmark died: ", strsignal(WTERMSIG(status)));
}

ScratchFolder::ScratchFolder() : path_(ScratchRoot() + "/lockgraph-XXXXXX") {
  const std::string complaint = "cannot make a folder in " + Quote(ScratchRoot());
  Checked(mkdtemp(path_.data()) == nullptr ? -1 : 0, complaint);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchFolder::File(std::string_view name) const { return Concat(path_, "/", name); }

}  // namespace lockgraph::bench
