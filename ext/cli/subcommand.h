#pragma once

#include <CLI/App.hpp>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"

namespace lockgraph::cli {

// As in sysexits.h, and then as in a shell.
constexpr int kExitDone = 0;
constexpr int kExitUsage = 64;
constexpr int kExitNoInput = 66;
constexpr int kExitUnavailable = 69;
constexpr int kExitIo = 74;
constexpr int kExitTryAgain = 75;
constexpr int kExitCannotStart = 126;
constexpr int kExitNotFound = 127;

// What the command line gives every subcommand.
struct Invocation {
  // The real path of a database that exists. `graph` gets it as typed, as it may be a dump.
  std::string database;
  bool json = false;
  // The words after `--`.
  std::vector<std::string> command;
};

// Returns the exit status. An Error that it throws is printed, and its cause sets the status.
using Handler = std::function<int(const Invocation&)>;

// An error with an exit status of its own.
struct ExitError : Error {
  ExitError(int exit_status, Cause cause, std::string_view detail)
      : Error(cause, detail), status(exit_status) {}

  int status;
};

// Prints it, and returns its exit status.
int Report(const Error& error, bool json);

// Writes to standard output at once. Raises `io` where it cannot.
void Print(std::string_view text);
// A line on standard error, with the time.
void LogEvent(std::string_view event, bool json);

// A file for each. It adds its arguments to the parser, which has DATABASE and --json already.
Handler DeclareRun(CLI::App& parser);
Handler DeclareStatus(CLI::App& parser);
Handler DeclareGraph(CLI::App& parser);
Handler DeclareHistory(CLI::App& parser);
Handler DeclareMetrics(CLI::App& parser);
Handler DeclareKill(CLI::App& parser);
Handler DeclareServe(CLI::App& parser);
Handler DeclareBridge(CLI::App& parser);

}  // namespace lockgraph::cli
