#include "crash/tracee.h"

#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <stdexcept>
#include <string>

namespace lockgraph::crash {

Tracee::Tracee(const std::function<void()>& body) : pid_(fork()) {
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  if (pid_ == 0) {
    try {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0) throw std::runtime_error("no ptrace");
      body();
    } catch (const std::exception& error) {
      std::cerr << "in the child: " << error.what() << '\n';
    }
    _exit(1);
  }
  if (AwaitSignal() != SIGSTOP) throw std::runtime_error("the child did not reach its pause");
}

Tracee::~Tracee() {
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Tracee::Pause() { raise(SIGSTOP); }

bool Tracee::Step() const {
  ptrace(PTRACE_SINGLESTEP, pid_, nullptr, nullptr);
  return AwaitSignal() == SIGTRAP;
}

bool Tracee::RunToSystemCall() const {
  ptrace(PTRACE_SYSCALL, pid_, nullptr, nullptr);
  return AwaitSignal() == SIGTRAP;
}

std::uint64_t Tracee::Position() const {
  __ptrace_syscall_info info{};
  ptrace(PTRACE_GET_SYSCALL_INFO, pid_, sizeof info, &info);
  return info.instruction_pointer;
}

void Tracee::RunToPause() const {
  ptrace(PTRACE_CONT, pid_, nullptr, nullptr);
  if (AwaitSignal() != SIGSTOP) throw std::runtime_error("the child did not reach its pause");
}

int Tracee::AwaitSignal() const {
  // WNOWAIT leaves a child that has ended for the destructor, so its id stays ours until then.
  siginfo_t info{};
  waitid(P_PID, static_cast<id_t>(pid_), &info, WEXITED | WSTOPPED | WNOWAIT);
  if (info.si_code != CLD_TRAPPED || (info.si_status != SIGTRAP && info.si_status != SIGSTOP)) {
    throw std::runtime_error("the child ended with " + std::to_string(info.si_status));
  }
  return info.si_status;
}

}  // namespace lockgraph::crash
