// `run` starts a keeper, and the keeper starts the command:
//
//     lockgraph run      the holder; in the caller's process group, so it gets the caller's signals
//     └─ lock-keeper     in a session of its own, so it gets none of them
//        └─ COMMAND      in the caller's process group, so it has the terminal
//
// Both follow the tree and share the KeptFile. Whichever is killed, the other ends the command's
// tree, and the lock passes on only after that.

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "core/error.h"
#include "os/clock.h"
#include "os/program/command.h"
#include "os/program/posix/process_tree.h"

namespace lockgraph::os {
namespace {

constexpr int kExitCannotRun = 126;
constexpr int kExitSignalBase = 128;
constexpr int kCheckEveryMs = 100;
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
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) {
      FailIo("start", "the command");
    }
    for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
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
    while ((size = recv(number(), &message, sizeof message, MSG_WAITALL)) < 0 &&
           (errno == EINTR || errno == ECONNRESET)) {
    }
    return size == sizeof message ? std::optional(message) : std::nullopt;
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
  Signals() : queue_(Block(original_)) {}

  // Waits for a signal or a message, and says whether the channel can be read.
  [[nodiscard]] bool Await(const KeeperSocket& channel, int timeout_ms) const {
    std::array<pollfd, 2> files = {{{channel.number(), POLLIN, 0}, {queue_.number(), POLLIN, 0}}};
    return poll(files.data(), files.size(), SignalQueue::Patience(timeout_ms)) > 0 &&
           files[0].revents != 0;
  }

  void Await(int timeout_ms) const {
    pollfd file = {queue_.number(), POLLIN, 0};
    poll(&file, 1, SignalQueue::Patience(timeout_ms));
  }

  [[nodiscard]] std::optional<Order> Next() const {
    while (const std::optional<Signal> next = queue_.Next()) {
      const bool typed = (next->number == SIGINT || next->number == SIGQUIT) && next->from_kernel;
      if (next->number != SIGCHLD) return Order{next->number, typed};
    }
    return std::nullopt;
  }

  void Restore() const { sigprocmask(SIG_SETMASK, &original_, nullptr); }

 private:
  static sigset_t Block(sigset_t& original) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    for (const int each : kPassedOn) sigaddset(&wanted, each);
    // Were it ignored, the command's exit status would be thrown away.
    std::signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &wanted, &original);
    return wanted;
  }

  sigset_t original_{};
  SignalQueue queue_;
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
  Keeper(const Watch& watch, const Signals& signals, const KeeperSocket& run)
      : watch_(watch), signals_(signals), run_(run) {}

  [[noreturn]] void Main(const std::vector<std::string>& command) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, nullptr);
    try {
      BecomeKeeper(watch_.txn);
      // A check of its own, as `run` may be stopped when the lock is taken away.
      const std::function<void()> check = watch_.open_check();
      check();
      Follow(check, Start(command));
    } catch (const Error& error) {
      GiveUp(error);
    } catch (const std::exception& error) {
      GiveUp(Error(Cause::kIo, Printable(error.what())));
    }
    watch_.on_end();
    _exit(0);
  }

 private:
  // The channel gives the errno of a command that could not be run.
  KeeperSocket Start(std::vector<std::string> command) {
    std::vector<char*> words(command.size() + 1);
    std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
    auto [ours, theirs] = KeeperSocket::Make();
    command_ = fork();
    if (command_ < 0) FailIo("start", "the command");
    if (command_ == 0) {
      ours.Close();
      DieWithParent();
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

  void Follow(const std::function<void()>& check, const KeeperSocket& start) {
    for (;;) {
      if (signals_.Await(run_, kCheckEveryMs)) {
        const std::optional<Order> order = run_.Receive<Order>();
        if (!order) return tree_.End(0, run_.number());
        if (order->signal == 0) break;
        Obey(*order);
      }
      // These come from a command that signals its parent.
      while (const std::optional<Order> order = signals_.Next()) Obey(*order);
      tree_.Look();
      const std::optional<int> status = Reap();
      try {
        check();
      } catch (const Error& error) {
        // A check that a stopped process held up says nothing about the lock.
        if (error.cause() != Cause::kTimeout) throw;
      }
      if (status) run_.Send(Ending{*status, start.Receive<int>().value_or(0)});
      if (command_ == 0 && cut_short_) break;
    }
    if (cut_short_) tree_.End(watch_.grace_ns, run_.number());
  }

  void Obey(const Order& order) {
    cut_short_ |= AsksToEnd(order.signal);
    // The signal may make orphans.
    tree_.LookNow();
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

  void GiveUp(const Error& error) {
    tree_.End(watch_.grace_ns, run_.number());
    Ending outcome = {.cause = error.cause()};
    error.detail().copy(outcome.detail.data(), outcome.detail.size() - 1);
    run_.Send(outcome);
  }

  const Watch& watch_;
  const Signals& signals_;
  const KeeperSocket& run_;
  ProcessTree tree_;
  // 0 once it has ended.
  pid_t command_ = 0;
  bool cut_short_ = false;
};

// Passes signals on until the keeper has ended, and returns its last outcome. One that asks for an
// end also ends the hold that would follow.
std::optional<Ending> Attend(const Signals& signals, const KeeperSocket& keeper, ProcessTree& tree,
                             std::int64_t& hold_until_ns) {
  for (std::optional<Ending> last;;) {
    const bool readable = signals.Await(keeper, -1);
    tree.Look();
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
  for (std::int64_t left_ns = 0; (left_ns = until_ns - MonotonicNs()) > 0;) {
    signals.Await(static_cast<int>(std::min(left_ns, kSecondNs) / kMillisecondNs) + 1);
    while (const std::optional<Order> order = signals.Next()) {
      if (AsksToEnd(order->signal)) return;
    }
  }
}

}  // namespace

void PrepareForCommand() {}

void SetEnvironment(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

std::optional<CommandEnd> RunCommand(const std::vector<std::string>& command, const Watch& watch) {
  const Signals signals;
  std::int64_t hold_until_ns = DeadlineAfter(watch.min_hold_ns);
  ProcessTree tree;

  auto [to_keeper, to_run] = KeeperSocket::Make();
  const pid_t keeper = fork();
  if (keeper < 0) FailIo("start", "the command");
  if (keeper == 0) {
    to_keeper.Close();
    Keeper(watch, signals, to_run).Main(command);
  }
  to_run.Close();
  const std::optional<Ending> outcome = Attend(signals, to_keeper, tree, hold_until_ns);
  int status = 0;
  waitpid(keeper, &status, 0);
  if (status != 0 || !outcome) {
    tree.End(0, to_keeper.number());
    return CommandEnd{kExitSignalBase + SIGKILL};
  }
  if (outcome->cause == Cause::kNotHeld) return std::nullopt;
  if (outcome->cause != Cause::kNone) Fail(outcome->cause, outcome->detail.data());
  if (outcome->start_errno == 0) Hold(signals, hold_until_ns);
  return CommandEnd{outcome->status, outcome->start_errno};
}

}  // namespace lockgraph::os
