#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <optional>

#include "locks.h"
#include "subcommand.h"

namespace lockgraph::cli {
namespace {

constexpr int kExitCannotRun = 126;
constexpr int kExitNotFound = 127;
constexpr int kExitSignalBase = 128;
constexpr timespec kCheckEvery = {.tv_nsec = 100 * os::kMillisecondNs};

struct RunOptions {
  std::string name;
  std::string mode = "X";
  std::string site = "local";
  std::string timeout_ms = "-1";
  std::optional<std::string> label;
};

std::string LabelOf(const std::vector<std::string>& command) {
  std::string label = Printable(CLI::detail::join(command, " "));
  label.resize(std::min(label.size(), kMaxLabelBytes));
  while (!IsPlainText(label)) label.pop_back();
  return label;
}

// A running command, which gets the signals that this process is sent.
class Child {
 public:
  explicit Child(std::vector<std::string> command) {
    sigemptyset(&signals_);
    for (const int each : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM}) {
      sigaddset(&signals_, each);
    }
    // Were it ignored, the command's exit status would be thrown away.
    std::signal(SIGCHLD, SIG_DFL);
    sigset_t original;
    sigprocmask(SIG_BLOCK, &signals_, &original);
    Start(command, original);
  }

  // The exit status, or nothing where it still runs after a signal or a short time.
  [[nodiscard]] std::optional<int> Wait() const {
    siginfo_t info{};
    const int caught = sigtimedwait(&signals_, &info, &kCheckEvery);
    // A key at the terminal has signalled the command too.
    const bool typed = (caught == SIGINT || caught == SIGQUIT) && info.si_code == SI_KERNEL;
    if (caught > 0 && caught != SIGCHLD && !typed) Signal(caught);
    int status = 0;
    if (waitpid(pid_, &status, WNOHANG) != pid_) return std::nullopt;
    return WIFEXITED(status) ? WEXITSTATUS(status) : kExitSignalBase + WTERMSIG(status);
  }

  void Signal(int number) const { kill(pid_, number); }

 private:
  void Start(std::vector<std::string>& command, const sigset_t& mask) {
    std::vector<char*> words(command.size() + 1);
    std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
    const pid_t parent = getpid();
    std::array<int, 2> errors{};
    if (pipe2(errors.data(), O_CLOEXEC) != 0 || (pid_ = fork()) < 0) FailToStart(command, errno);
    if (pid_ == 0) {
      // The lock ends with the parent, so the command must not outlive it.
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      sigprocmask(SIG_SETMASK, &mask, nullptr);
      if (getppid() == parent) execvp(words[0], words.data());
      std::ignore = write(errors[1], &errno, sizeof errno);
      _exit(kExitCannotRun);
    }
    close(errors[1]);
    int failure = 0;
    const bool failed = read(errors[0], &failure, sizeof failure) > 0;
    close(errors[0]);
    if (failed) FailToStart(command, failure);
  }

  [[noreturn]] static void FailToStart(const std::vector<std::string>& command, int failure) {
    throw Exit(
        failure == ENOENT ? kExitNotFound : kExitCannotRun, Cause::kIo,
        Concat("cannot run ", Quote(command[0]), ": ", std::generic_category().message(failure)));
  }

  sigset_t signals_{};
  pid_t pid_ = 0;
};

// Raises the reason where the grant no longer stands.
void CheckHeld(SqlLocks& locks, const RunOptions& options, const std::string& token) {
  if (locks.Value("SELECT lock_check(?, ?, ?)", options.name, token, options.site) == "1") return;
  // The next lock call tells who took it.
  locks.Value("SELECT lock_try(?, 0, ?, ?)", options.name, options.mode, options.site);
  Fail(Cause::kNotHeld, Quote(options.name), " was taken away while the command ran");
}

int RunUnderLock(const RunOptions& options, const Invocation& invocation) {
  if (invocation.command.empty()) {
    Fail(Cause::kInvalid, "no command; the call is lockgraph run DATABASE NAME -- COMMAND...");
  }
  SqlLocks locks(invocation.database);
  locks.Value("SELECT lock_config('label', ?)",
              options.label.value_or(LabelOf(invocation.command)));
  const std::string token = locks.Value("SELECT lock_acquire(?, ?, ?, ?)", options.name,
                                        options.timeout_ms, options.mode, options.site);
  setenv("LOCKGRAPH_TOKEN", token.c_str(), 1);
  const Child child(invocation.command);
  for (;;) {
    const std::optional<int> status = child.Wait();
    try {
      CheckHeld(locks, options, token);
    } catch (const Error& error) {
      // A check that a stopped process held up says nothing about the lock.
      if (error.cause() != Cause::kTimeout) {
        if (!status) child.Signal(SIGTERM);
        while (!status && !child.Wait()) {
        }
        throw;
      }
    }
    if (status) return *status;
  }
}

}  // namespace

Action DeclareRun(CLI::App& parser) {
  const auto options = std::make_shared<RunOptions>();
  parser.description("Hold a lock while a command runs: run DATABASE NAME -- COMMAND...");
  parser.add_option("NAME,--name", options->name, "The lock")->required();
  CLI::Option* mode =
      parser.add_option("--mode", options->mode, "IS, IX, S, SIX, U or X (default)");
  parser
      .add_flag_callback(
          "--shared", [options] { options->mode = "S"; }, "The same as --mode S")
      ->excludes(mode);
  parser
      .add_option("--timeout-ms", options->timeout_ms, "Give up after this long (default: never)")
      ->type_name("N");
  parser.add_option("--site", options->site, "The lock's site (default: local)");
  parser.add_option("--label", options->label, "What `status` shows (default: the command)");
  parser.allow_extras();
  return [options, &parser](const Invocation& invocation) {
    if (!parser.remaining().empty()) {
      Fail(Cause::kInvalid, Quote(parser.remaining().front()), " was not expected; the call is ",
           "lockgraph run DATABASE NAME [OPTIONS] -- COMMAND...");
    }
    return RunUnderLock(*options, invocation);
  };
}

}  // namespace lockgraph::cli
