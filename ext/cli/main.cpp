#include <CLI/CLI.hpp>
#include <cstdio>
#include <map>

#include "locks.h"
#include "os/clock.h"
#include "os/files.h"
#include "os/program/terminal.h"
#include "sqlite/binding/json.h"
#include "subcommand.h"

namespace lockgraph::cli {
namespace {

struct Subcommand {
  const char* name;
  const char* summary;
  Handler (*declare)(CLI::App&);
};

constexpr auto kSubcommands = std::to_array<Subcommand>({
    {"run", "Hold a lock while a command runs", DeclareRun},
    {"status", "Show who blocks whom, and the recent deadlocks", DeclareStatus},
    {"graph", "Draw the wait-for graph, a past deadlock, or a dump of another database",
     DeclareGraph},
    {"history", "Show past aborts, timeouts and long waits", DeclareHistory},
    {"metrics", "Print counters and gauges for Prometheus", DeclareMetrics},
    {"kill", "Abort a transaction and free its locks", DeclareKill},
    {"serve", "Join this database's locks to those of other hosts, over NATS", DeclareServe},
    {"bridge", "Drive the switch table's devices, over MQTT", DeclareBridge},
});

constexpr const char* kExitStatuses = R"(Exit status:
  0    done; `run` passes on its command's status, or 128 plus the signal that ended it
  64   a wrong argument, such as an unknown site, transaction or deadlock
  66   DATABASE does not exist or is not a database
  69   a site is down, or Graphviz is missing
  74   a file cannot be read or written, or a limit is reached
  75   the lock was not granted, or was taken away
  126  the command cannot be run
  127  the command is not found)";

int StatusOf(const Error& error) {
  if (const auto* exit = dynamic_cast<const ExitError*>(&error)) return exit->status;
  switch (error.cause()) {
    case Cause::kInvalid:
      return kExitUsage;
    case Cause::kSiteDown:
      return kExitUnavailable;
    case Cause::kIo:
    case Cause::kLimit:
      return kExitIo;
    default:
      return kExitTryAgain;
  }
}

int Dispatch(const std::vector<std::string>& words, Invocation& invocation) {
  CLI::App app("Takes, shows and frees the locks that go with a SQLite database.", "lockgraph");
  app.set_version_flag("--version", "lockgraph " LOCKGRAPH_VERSION);
  app.footer(kExitStatuses);
  app.require_subcommand(0, 1);
  constexpr const char* kJsonHelp = "Print results and errors as JSON";
  app.add_flag("--json", invocation.json, kJsonHelp);
  std::map<const CLI::App*, Handler> actions;
  for (const Subcommand& subcommand : kSubcommands) {
    CLI::App* parser = app.add_subcommand(subcommand.name, subcommand.summary);
    parser->add_option("DATABASE", invocation.database, "An existing database file")->required();
    actions[parser] = subcommand.declare(*parser);
    parser->add_flag("--json", invocation.json, kJsonHelp);
  }

  // CLI11 would take a command's `[a,b]` for a list, so it never sees the command.
  const auto dashes = std::ranges::find(words, std::string_view("--"));
  if (dashes != words.end()) invocation.command.assign(dashes + 1, words.end());
  try {
    // It takes them last first.
    app.parse(std::vector<std::string>(std::make_reverse_iterator(dashes), words.rend() - 1));
    if (app.get_subcommands().empty()) throw CLI::RequiredError("A subcommand");
    if (!invocation.command.empty() && !app.got_subcommand("run")) {
      throw CLI::ExtrasError(invocation.command);
    }
  } catch (const CLI::Success& success) {
    return app.exit(success);
  } catch (const CLI::ParseError& error) {
    invocation.json = std::ranges::count(words.begin(), dashes, std::string_view("--json")) > 0;
    const auto chosen = app.get_subcommands();
    Fail(Cause::kInvalid, Printable(error.what()), "; see lockgraph ",
         chosen.empty() ? "" : chosen.front()->get_name() + " ", "--help");
  }
  if (!app.got_subcommand("graph")) invocation.database = FindDatabase(invocation.database);
  return actions.at(app.get_subcommands().front())(invocation);
}

}  // namespace

int Report(const Error& error, bool json) {
  const std::string text = json ? sqlite::JsonObject({{"error", std::string(Word(error.cause()))},
                                                      {"message", error.what()}})
                                      .text
                                : error.what();
  std::fprintf(stderr, "%s\n", text.c_str());
  return StatusOf(error);
}

void LogEvent(std::string_view event, bool json) {
  const std::string at = sqlite::FormatTime(os::WallUs());
  const std::string line =
      json ? sqlite::JsonObject({{"at", at}, {"event", std::string(event)}}).text
           : Concat(at, " ", event);
  std::fprintf(stderr, "%s\n", line.c_str());
}

void Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    os::FailIo("write to", "standard output");
  }
}

}  // namespace lockgraph::cli

int main(int argc, char** argv) {
  using namespace lockgraph;
  cli::Invocation invocation;
  try {
    return cli::Dispatch(os::StartProgram({argv, static_cast<std::size_t>(argc)}), invocation);
  } catch (const Error& error) {
    return cli::Report(error, invocation.json);
  } catch (const std::exception& error) {
    return cli::Report(Error(Cause::kIo, Printable(error.what())), invocation.json);
  }
}
