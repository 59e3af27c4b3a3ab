#include "harness/child.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <vector>

namespace lockgraph::bench {
namespace {

// Read before main, so before anything is pinned.
const std::vector<std::size_t> kCores = [] {
  cpu_set_t allowed;
  Checked(sched_getaffinity(0, sizeof allowed, &allowed), "sched_getaffinity");
  std::vector<std::size_t> cores;
  for (std::size_t core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}();

}  // namespace

Child::Child(const std::function<void()>& body) {
  const pid_t parent = getpid();
  pid_ = Checked(fork(), "cannot start a process");
  if (pid_ != 0) return;
  // _exit, because the objects on this stack are the parent's to destroy.
  try {
    DieWith(parent, SIGKILL);
    body();
    _exit(0);
  } catch (const std::exception& error) {
    std::string_view(error.what()).copy(error_->data(), error_->size() - 1);
    _exit(1);
  }
}

bool Child::Reap(int flags) {
  int status = 0;
  if (gone_) return true;
  if (Checked(waitpid(pid_, &status, flags), "waitpid") == 0) return false;
  gone_ = true;
  if (error_->front() != '\0') GiveUp(error_->data());
  if (WIFSIGNALED(status)) GiveUp("process ", pid_, " died: ", strsignal(WTERMSIG(status)));
  if (status != 0) GiveUp("process ", pid_, " exited with status ", WEXITSTATUS(status));
  return true;
}

bool Child::Finished() { return Reap(WNOHANG); }

void Child::Join() { Reap(0); }

void Child::Kill(int signal) {
  if (gone_) return;
  kill(pid_, signal);
  waitpid(pid_, nullptr, 0);
  gone_ = true;
}

void DieWith(pid_t parent, int signal) {
  Checked(prctl(PR_SET_PDEATHSIG, signal), "prctl");
  if (getppid() != parent) _exit(1);
}

std::size_t CoreCount() { return kCores.size(); }

void Pin(pid_t task, std::size_t first, std::size_t count) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  for (std::size_t index = first; index < first + count; ++index) {
    CPU_SET(kCores[index % kCores.size()], &cores);
  }
  Checked(sched_setaffinity(task, sizeof cores, &cores), "cannot pin a process to a core");
}

}  // namespace lockgraph::bench
