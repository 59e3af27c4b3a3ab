#pragma once

#include <sysexits.h>

#include <CLI/App.hpp>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"

namespace lockgraph::cli {

// What the command line gives every subcommand.
struct Invocation {
  // The real path of a database that exists. `graph` gets it as typed, as it may be a dump.
  std::string database;
  bool json = false;
  // The words after `--`.
  std::vector<std::string> command;
};

// Returns the exit status. An Error that it throws is printed, and its cause sets the status.
using Action = std::function<int(const Invocation&)>;

// An error with an exit status of its own.
struct Exit : Error {
  Exit(int exit_status, Cause cause, std::string_view detail)
      : Error(cause, detail), status(exit_status) {}

  int status;
};

// Writes to standard output at once. Raises `io` where it cannot.
void Print(std::string_view text);

// A file for each. It adds its arguments to the parser, which has DATABASE and --json already.
Action DeclareRun(CLI::App& parser);
Action DeclareStatus(CLI::App& parser);
Action DeclareGraph(CLI::App& parser);
Action DeclareKill(CLI::App& parser);
Action DeclareServe(CLI::App& parser);

}  // namespace lockgraph::cli
