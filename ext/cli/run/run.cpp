#include <cerrno>
#include <climits>
#include <optional>

#include "os/program/command.h"
#include "run/nesting.h"
#include "subcommand.h"

namespace lockgraph::cli {
namespace {

struct RunOptions {
  std::string name;
  std::string mode = "X";
  std::string site = "local";
  std::string timeout_ms = "-1";
  std::optional<std::string> label;
  bool create = false;
  int busy_status = kExitTryAgain;
  int grace_ms = 500;
  int min_hold_ms = 0;
};

std::string LabelOf(const std::vector<std::string>& command) {
  std::string label = Printable(CLI::detail::join(command, " "));
  label.resize(std::min(label.size(), kMaxLabelBytes));
  while (!IsPlainText(label)) label.pop_back();
  return label;
}

// To SQLite an empty file is an empty database.
void CreateIfMissing(const std::string& path) {
  if (os::TryCreate(path)) return;
  const std::string reason = std::generic_category().message(errno);
  throw ExitError(kExitNoInput, Cause::kInvalid,
                  Concat("cannot create '", Printable(path), "': ", reason));
}

// What is not a number is left for lock_acquire() to refuse.
std::int64_t DeadlineOf(const std::string& timeout_ms) {
  const double timeout_ns = ParseNumber(timeout_ms).value_or(-1) * os::kMillisecondNs;
  const bool ends = timeout_ns >= 0 && timeout_ns < static_cast<double>(os::kForeverNs);
  return ends ? os::DeadlineAfter(static_cast<std::int64_t>(timeout_ns)) : os::kForeverNs;
}

Mode ModeOf(const std::string& typed) {
  if (const std::optional<Mode> mode = ParseMode(typed)) return *mode;
  Fail(Cause::kInvalid, "there is no mode ", Quote(typed), "; use one of ", kModeList);
}

std::function<void()> OpenCheck(const Grant& grant) {
  return [&grant, locks = std::make_shared<SqlLocks>(grant.database)] {
    if (!grant.Stands(*locks)) Fail(Cause::kNotHeld, "");
  };
}

int RunUnderLock(const RunOptions& options, const Invocation& invocation) {
  if (invocation.command.empty()) {
    Fail(Cause::kInvalid, "no command; the call is lockgraph run DATABASE NAME -- COMMAND...");
  }
  Grant grant = {invocation.database, options.name, options.site, ModeOf(options.mode)};
  os::PrepareForCommand();
  SqlLocks locks(invocation.database);
  locks.Value("SELECT lock_config('label', ?)",
              options.label.value_or(LabelOf(invocation.command)));
  grant.txn = locks.Value("SELECT lock_self()");

  const std::int64_t deadline_ns = DeadlineOf(options.timeout_ms);
  std::optional<InUse> in_use;
  try {
    grant.token = AcquireForRun(locks, grant, options.timeout_ms, deadline_ns);
    in_use.emplace(grant, deadline_ns);
  } catch (const Error& error) {
    if (error.cause() != Cause::kTimeout) throw;
    throw ExitError(options.busy_status, error.cause(), error.detail());
  }

  os::SetEnvironment("LOCKGRAPH_TOKEN", grant.token);
  const os::Watch watch = {grant.txn, [&] { return OpenCheck(grant); }, [&] { in_use->End(); },
                           options.grace_ms * os::kMillisecondNs,
                           options.min_hold_ms * os::kMillisecondNs};
  if (const auto end = os::RunCommand(invocation.command, watch)) {
    if (end->start_errno == 0) return end->status;
    throw ExitError(end->start_errno == ENOENT ? kExitNotFound : kExitCannotStart, Cause::kIo,
                    Concat("cannot run ", Quote(invocation.command[0]), ": ",
                           std::generic_category().message(end->start_errno)));
  }
  // The next lock call tells who took it.
  locks.Value("SELECT lock_try(?, 0, ?, ?)", grant.name, Word(grant.mode), grant.site);
  Fail(Cause::kNotHeld, Quote(grant.name), " was taken away while the command ran");
}

}  // namespace

Handler DeclareRun(CLI::App& parser) {
  const auto options = std::make_shared<RunOptions>();
  parser.description("Hold a lock while a command runs: run DATABASE NAME -- COMMAND...");
  parser.add_option("NAME,--name", options->name, "The lock")->required();
  CLI::Option* mode =
      parser.add_option("--mode", options->mode, Concat(kModeList, " (the default)"));
  CLI::Option* shared =
      parser
          .add_flag_callback(
              "--shared", [options] { options->mode = "S"; }, "The same as --mode S")
          ->excludes(mode);
  parser
      .add_option_function<std::int64_t>(
          "--permits",
          [options](std::int64_t permits) { options->mode = Word(PermitMode(permits)); },
          "Let up to N run at once")
      ->check(CLI::Range(std::int64_t{1}, kMaxPermits))
      ->type_name("N")
      ->excludes(mode, shared);
  parser
      .add_option("--timeout-ms", options->timeout_ms, "Give up after this long (default: never)")
      ->type_name("N");
  parser.add_option("--site", options->site, "The lock's site (default: local)");
  parser.add_option("--label", options->label, "What `status` shows (default: the command)");
  parser.add_flag("--create", options->create, "Make DATABASE, empty, if it does not exist");
  parser
      .add_option("--busy-exit-code", options->busy_status,
                  "The exit status where the lock is not granted in time (default: 75)")
      ->check(CLI::Range(0, 255))
      ->type_name("N");
  parser
      .add_option("--grace-ms", options->grace_ms,
                  "The time from TERM to KILL, where processes must be ended (default: 500)")
      ->check(CLI::Range(0, INT_MAX))
      ->type_name("N");
  parser
      .add_option("--min-hold-ms", options->min_hold_ms,
                  "Keep the lock for at least this long, however soon the command ends")
      ->check(CLI::Range(0, INT_MAX))
      ->type_name("N");
  parser.allow_extras();
  // This comes before DATABASE is looked for.
  parser.callback([options, &parser] {
    if (!parser.remaining().empty()) {
      Fail(Cause::kInvalid, Quote(parser.remaining().front()), " was not expected; the call is ",
           "lockgraph run DATABASE NAME [OPTIONS] -- COMMAND...");
    }
    if (options->create) CreateIfMissing(parser.get_option("DATABASE")->as<std::string>());
  });
  return [options](const Invocation& invocation) { return RunUnderLock(*options, invocation); };
}

}  // namespace lockgraph::cli
