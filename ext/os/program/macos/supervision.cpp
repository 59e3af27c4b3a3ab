// Plain POSIX, so that it can be run on Linux too.

#include "os/program/posix/supervision.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

namespace lockgraph::os {
namespace {

// Darwin does not say who sent a signal that was blocked. A key is the likely cause of one that
// reaches the terminal's foreground.
bool IsInForeground() {
  const Descriptor terminal(open("/dev/tty", O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
  return tcgetpgrp(terminal.number()) == getpgrp();
}

int Take(int pending) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, pending);
  sigwait(&one, &pending);
  return pending;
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
      return Signal{Take(number), IsInForeground()};
    }
  }
  return std::nullopt;
}

}  // namespace lockgraph::os
