#include "os/program/posix/supervision.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <cerrno>

#include "os/program/linux/proc.h"

namespace lockgraph::os {
namespace {

constexpr std::string_view kTitleStart = "keeper ";

}  // namespace

const bool kCanAdoptOrphans = true;

void AdoptOrphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

void DieWithParent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

// Whoever kills `lockgraph` or the command by name must not hit the keeper with it.
void BecomeKeeper(std::string_view txn) {
  static std::string name(kKeeperName);
  prctl(PR_SET_NAME, name.c_str());
  program_invocation_short_name = name.data();
  // The kernel reads the arguments from where it put them, which starts with argv[0].
  const std::size_t room = ProcIsOurs() ? ReadProc(getpid(), "cmdline").size() : 0;
  if (room == 0) return;
  std::fill_n(program_invocation_name, room, '\0');
  Concat(kTitleStart, txn).copy(program_invocation_name, room - 1);
}

bool IsKeeper(const Process& process) { return process.name == kKeeperName; }

std::string TxnOfKeeper(const Process& keeper) {
  const std::string arguments = ReadProc(keeper.pid, "cmdline");
  const std::string title = arguments.substr(0, arguments.find('\0'));
  return title.starts_with(kTitleStart) ? title.substr(kTitleStart.size()) : "";
}

SignalQueue::SignalQueue(const sigset_t& blocked) : blocked_(blocked) {
  file_ = Descriptor(signalfd(-1, &blocked_, SFD_CLOEXEC | SFD_NONBLOCK));
  if (number() < 0) FailIo("start", "the command");
}

int SignalQueue::Patience(int timeout_ms) { return timeout_ms; }

std::optional<Signal> SignalQueue::Next() const {
  signalfd_siginfo info{};
  if (read(number(), &info, sizeof info) <= 0) return std::nullopt;
  return Signal{static_cast<int>(info.ssi_signo), info.ssi_code == SI_KERNEL};
}

}  // namespace lockgraph::os
