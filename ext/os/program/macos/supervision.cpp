// Plain POSIX, so that it can be run on Linux too.

#include "os/program/posix/supervision.h"

#include <unistd.h>

#include <algorithm>

namespace lockgraph::os {
namespace {

volatile std::sig_atomic_t last_had_no_sender = 0;

// Only a handler learns who sent a signal.
bool TakeFromKernel(int number) {
  struct sigaction note {};
  struct sigaction before {};
  note.sa_sigaction = [](int, siginfo_t* info, void*) {
    last_had_no_sender = info->si_pid == 0 ? 1 : 0;
  };
  note.sa_flags = SA_SIGINFO;
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, number);
  sigaction(number, &note, &before);
  sigprocmask(SIG_UNBLOCK, &one, nullptr);
  sigprocmask(SIG_BLOCK, &one, nullptr);
  sigaction(number, &before, nullptr);
  return last_had_no_sender != 0;
}

}  // namespace

const bool kCanAdoptOrphans = false;

void AdoptOrphans() {}

void DieWithParent() {}

void BecomeKeeper(std::string_view /*txn*/) {}

// It cannot be renamed, but it is the one copy of this program that leads a session and was
// started by another.
bool IsKeeper(const Process& process) {
  static const std::string kOwnName = FindProcess(getpid()).value_or(Process()).name;
  return process.name == kOwnName && getsid(process.pid) == process.pid &&
         FindProcess(process.parent).value_or(Process()).name == kOwnName;
}

std::string TxnOfKeeper(const Process& /*keeper*/) { return {}; }

SignalQueue::SignalQueue(const sigset_t& blocked) : blocked_(blocked) {}

int SignalQueue::Patience(int timeout_ms) {
  constexpr int kLookEveryMs = 20;
  return timeout_ms < 0 ? kLookEveryMs : std::min(timeout_ms, kLookEveryMs);
}

std::optional<Signal> SignalQueue::Next() const {
  sigset_t pending;
  sigpending(&pending);
  for (int number = 1; number < NSIG; ++number) {
    if (sigismember(&pending, number) == 1 && sigismember(&blocked_, number) == 1) {
      return Signal{number, TakeFromKernel(number)};
    }
  }
  return std::nullopt;
}

}  // namespace lockgraph::os
