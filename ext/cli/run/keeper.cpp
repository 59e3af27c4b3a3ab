#include "run/keeper.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "os/clock.h"
#include "os/files.h"
#include "run/process_tree.h"
#include "subcommand.h"

namespace lockgraph::cli {
namespace {

constexpr int kExitCannotRun = 126;
constexpr int kExitNotFound = 127;
constexpr int kExitSignalBase = 128;
constexpr int kCheckEveryMs = 100;
constexpr std::string_view kTitleStart = "keeper ";
constexpr std::array kPassedOn = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};

// From `run` to its keeper.
struct Order {
  // A signal that `run` got. 0 answers the outcome: no signal is left to tell of.
  int signal = 0;
  // By a key at the terminal, which has signalled the command too.
  bool typed = false;
};

// From the keeper to `run`, once.
struct Ending {
  int status = 0;
  // Why the command did not start.
  int start_errno = 0;
  // kNotHeld where the grant ceased to stand, or the keeper's own error.
  Cause cause = Cause::kNone;
  std::array<char, 1024> detail{};
};

// One end of a socket pair.
class KeeperSocket {
 public:
  static std::pair<KeeperSocket, KeeperSocket> Make() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      os::FailIo("start", "the command");
    }
    return {KeeperSocket(ends[0]), KeeperSocket(ends[1])};
  }

  template <typename Message>
  void Send(const Message& message) const {
    send(number(), &message, sizeof message, MSG_NOSIGNAL);
  }

  // Nothing once the other end is closed.
  template <typename Message>
  [[nodiscard]] std::optional<Message> Receive() const {
    Message message{};
    ssize_t size = 0;
    // An end that closed with messages unread gives ECONNRESET once, before what it had sent.
    while ((size = recv(number(), &message, sizeof message, 0)) < 0 &&
           (errno == EINTR || errno == ECONNRESET)) {
    }
    return size > 0 ? std::optional(message) : std::nullopt;
  }

  void Close() { socket_ = Descriptor(); }
  [[nodiscard]] int number() const { return socket_.number(); }

 private:
  explicit KeeperSocket(int number) : socket_(number) {}

  Descriptor socket_;
};

// Blocks SIGCHLD and the signals that are passed on. Each process that shares it reads its own.
class Signals {
 public:
  Signals() {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    for (const int each : kPassedOn) sigaddset(&wanted, each);
    // Were it ignored, the command's exit status would be thrown away.
    std::signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &wanted, &original_);
    file_ = Descriptor(signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK));
    if (file_.number() < 0) os::FailIo("start", "the command");
  }

  // Waits for a signal or a message, and says whether the channel can be read.
  [[nodiscard]] bool Await(const KeeperSocket& channel, int timeout_ms) const {
    std::array<pollfd, 2> files = {{{channel.number(), POLLIN, 0}, {file_.number(), POLLIN, 0}}};
    return poll(files.data(), files.size(), timeout_ms) > 0 && files[0].revents != 0;
  }

  void Await(int timeout_ms) const {
    pollfd file = {file_.number(), POLLIN, 0};
    poll(&file, 1, timeout_ms);
  }

  [[nodiscard]] std::optional<Order> Next() const {
    for (signalfd_siginfo info{}; read(file_.number(), &info, sizeof info) > 0;) {
      const int number = static_cast<int>(info.ssi_signo);
      const bool typed = (number == SIGINT || number == SIGQUIT) && info.ssi_code == SI_KERNEL;
      if (number != SIGCHLD) return Order{number, typed};
    }
    return std::nullopt;
  }

  void Restore() const { sigprocmask(SIG_SETMASK, &original_, nullptr); }

 private:
  sigset_t original_{};
  Descriptor file_;
};

// Not one that the caller has had ignored, as nohup does.
bool AsksToEnd(int number) {
  struct sigaction action {};
  sigaction(number, nullptr, &action);
  const bool from_terminal = number == SIGHUP || number == SIGINT || number == SIGQUIT;
  return number == SIGTERM || (from_terminal && action.sa_handler != SIG_IGN);
}

class Keeper {
 public:
  Keeper(const Grant& grant, const InUse& in_use, const Signals& signals, const KeeperSocket& run,
         std::int64_t grace_ns)
      : grant_(grant), in_use_(in_use), signals_(signals), run_(run), grace_ns_(grace_ns) {}

  [[noreturn]] void Main(const std::vector<std::string>& command) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, nullptr);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    try {
      // Whoever kills `lockgraph` or the command by name must not hit the keeper with it.
      Retitle(kKeeperName, Concat(kTitleStart, grant_.txn));
      // A connection of its own, as `run` may be stopped when the lock is taken away.
      SqlLocks locks(grant_.database);
      CheckGrant(locks);
      Watch(locks, Start(command));
    } catch (const Error& error) {
      GiveUp(error);
    } catch (const std::exception& error) {
      GiveUp(Error(Cause::kIo, Printable(error.what())));
    }
    in_use_.End();
    _exit(0);
  }

 private:
  void CheckGrant(SqlLocks& locks) const {
    if (!grant_.Stands(locks)) Fail(Cause::kNotHeld, "");
  }

  // The channel gives the errno of a command that could not be run.
  KeeperSocket Start(std::vector<std::string> command) {
    std::vector<char*> words(command.size() + 1);
    std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
    auto [ours, theirs] = KeeperSocket::Make();
    command_ = fork();
    if (command_ < 0) os::FailIo("start", "the command");
    if (command_ == 0) {
      ours.Close();
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      if (theirs.Receive<bool>()) {
        signals_.Restore();
        execvp(words[0], words.data());
        theirs.Send(int{errno});
      }
      _exit(kExitCannotRun);
    }
    // The command stays behind in the caller's process group, and starts once the keeper has left.
    setsid();
    ours.Send(true);
    return std::move(ours);
  }

  void Watch(SqlLocks& locks, const KeeperSocket& start) {
    for (;;) {
      if (signals_.Await(run_, kCheckEveryMs)) {
        const std::optional<Order> order = run_.Receive<Order>();
        if (!order) return EndDescendants(0, run_.number());
        if (order->signal == 0) break;
        Obey(*order);
      }
      // These come from a command that signals its parent.
      while (const std::optional<Order> order = signals_.Next()) Obey(*order);
      const std::optional<int> status = Reap();
      try {
        CheckGrant(locks);
      } catch (const Error& error) {
        // A check that a stopped process held up says nothing about the lock.
        if (error.cause() != Cause::kTimeout) throw;
      }
      if (status) run_.Send(Ending{*status, start.Receive<int>().value_or(0)});
      if (command_ == 0 && cut_short_) break;
    }
    if (cut_short_) EndDescendants(grace_ns_, run_.number());
  }

  void Obey(const Order& order) {
    cut_short_ |= AsksToEnd(order.signal);
    if (command_ != 0 && !order.typed) kill(command_, order.signal);
  }

  // Returns the command's exit status, once. The other children are orphans that it left.
  std::optional<int> Reap() {
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended != command_) continue;
      command_ = 0;
      cut_short_ |= !WIFEXITED(status);
      return WIFEXITED(status) ? WEXITSTATUS(status) : kExitSignalBase + WTERMSIG(status);
    }
    return std::nullopt;
  }

  void GiveUp(const Error& error) const {
    EndDescendants(grace_ns_, run_.number());
    Ending outcome = {.cause = error.cause()};
    error.detail().copy(outcome.detail.data(), outcome.detail.size() - 1);
    run_.Send(outcome);
  }

  const Grant& grant_;
  const InUse& in_use_;
  const Signals& signals_;
  const KeeperSocket& run_;
  std::int64_t grace_ns_;
  // 0 once it has ended.
  pid_t command_ = 0;
  bool cut_short_ = false;
};

// Passes signals on until the keeper has ended, and returns its last outcome. One that asks for an
// end also ends the hold that would follow.
std::optional<Ending> Attend(const Signals& signals, const KeeperSocket& keeper,
                             std::int64_t& hold_until_ns) {
  for (std::optional<Ending> last;;) {
    const bool readable = signals.Await(keeper, -1);
    while (const std::optional<Order> order = signals.Next()) {
      if (AsksToEnd(order->signal)) hold_until_ns = 0;
      keeper.Send(*order);
    }
    if (!readable) continue;
    const std::optional<Ending> outcome = keeper.Receive<Ending>();
    if (!outcome) return last;
    last = outcome;
    // A command can answer Ctrl-C and exit before the keeper hears of it, so it waits for this.
    keeper.Send(Order{});
  }
}

void Hold(const Signals& signals, std::int64_t until_ns) {
  for (std::int64_t left_ns = 0; (left_ns = until_ns - os::MonotonicNs()) > 0;) {
    signals.Await(static_cast<int>(std::min(left_ns, os::kSecondNs) / os::kMillisecondNs) + 1);
    while (const std::optional<Order> order = signals.Next()) {
      if (AsksToEnd(order->signal)) return;
    }
  }
}

}  // namespace

std::string TxnOfKeeper(std::string_view title) {
  return std::string(title.starts_with(kTitleStart) ? title.substr(kTitleStart.size()) : "");
}

std::optional<int> RunWithKeeper(const std::vector<std::string>& command, const Grant& grant,
                                 const InUse& in_use, std::int64_t grace_ns,
                                 std::int64_t min_hold_ns) {
  const Signals signals;
  std::int64_t hold_until_ns = os::DeadlineAfter(min_hold_ns);
  // After `helper & exec lockgraph run ...` it has children that are not the command's.
  siginfo_t any{};
  const bool has_children = waitid(P_ALL, 0, &any, WEXITED | WNOHANG | WNOWAIT) == 0;
  const std::vector<Process> spared = has_children ? Descendants() : std::vector<Process>();
  prctl(PR_SET_CHILD_SUBREAPER, 1);

  auto [to_keeper, to_run] = KeeperSocket::Make();
  const pid_t keeper = fork();
  if (keeper < 0) os::FailIo("start", "the command");
  if (keeper == 0) {
    to_keeper.Close();
    Keeper(grant, in_use, signals, to_run, grace_ns).Main(command);
  }
  to_run.Close();
  const std::optional<Ending> outcome = Attend(signals, to_keeper, hold_until_ns);
  int status = 0;
  waitpid(keeper, &status, 0);
  if (status != 0 || !outcome) {
    EndDescendants(0, to_keeper.number(), spared);
    return kExitSignalBase + SIGKILL;
  }
  if (outcome->cause == Cause::kNotHeld) return std::nullopt;
  if (outcome->cause != Cause::kNone) Fail(outcome->cause, outcome->detail.data());
  if (const int failure = outcome->start_errno) {
    throw ExitError(
        failure == ENOENT ? kExitNotFound : kExitCannotRun, Cause::kIo,
        Concat("cannot run ", Quote(command[0]), ": ", std::generic_category().message(failure)));
  }
  Hold(signals, hold_until_ns);
  return outcome->status;
}

}  // namespace lockgraph::cli
