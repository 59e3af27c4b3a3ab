#include <sys/resource.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "harness/command.h"
#include "harness/failure.h"
#include "harness/scratch.h"
#include "harness/sql.h"
#include "page/page.h"

namespace lockgraph::bench {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;

struct Invocation {
  std::vector<Command*> commands;
  std::string command_line = "lockgraph-bench";
  std::optional<std::string> page;
  bool json = false;
  bool quiet = false;
};

void Complain(std::string_view message) {
  Progress("");
  std::cerr << Concat("lockgraph-bench: ", message, "\n");
}

void Declare(CLI::App& app, const Option& option) {
  if (option.hint.empty()) {
    app.add_flag_callback(
        option.flag, [option] { option.set(""); }, option.help);
    return;
  }
  const auto set = [option](const std::string& text) {
    try {
      option.set(text);
    } catch (const std::runtime_error& error) {
      throw CLI::ValidationError(option.flag, error.what());
    }
  };
  app.add_option_function<std::string>(option.flag, set, option.help)->type_name(option.hint);
}

// Returns an exit status where there is nothing to run.
std::optional<int> ReadArguments(int argc, char** argv, Invocation& invocation) {
  CLI::App app("Benchmarks of lockgraph, through SQL on the loaded extension.", "lockgraph-bench");
  app.set_version_flag("--version", LOCKGRAPH_VERSION);
  app.fallthrough();
  app.add_option("--extension", ExtensionPath(), "The lockgraph.so to measure")
      ->check(CLI::ExistingFile);
  app.add_option("--report", invocation.page,
                 "Also write an HTML page with charts. With no subcommand, runs compare and peers")
      ->type_name("FILE");
  app.add_flag("--json", invocation.json, "Print JSON instead of tables");
  app.add_flag("--quiet", invocation.quiet, "Show no progress");
  for (const auto& [name, subcommand] : Subcommands()) {
    CLI::App* parser = app.add_subcommand(name, subcommand.summary);
    for (const Option& option : subcommand.command->Options()) Declare(*parser, option);
  }
  try {
    app.parse(argc, argv);
    for (const CLI::App* parser : app.get_subcommands()) {
      invocation.commands.push_back(Subcommands().at(parser->get_name()).command.get());
    }
    if (invocation.commands.empty() && !invocation.page) throw CLI::RequiredError("A subcommand");
  } catch (const CLI::Success& success) {
    return app.exit(success);
  } catch (const CLI::ParseError& error) {
    Complain(Printable(error.what()) + " (see --help)");
    return kExitUsage;
  }
  if (invocation.commands.empty()) {
    for (const char* name : {"compare", "peers"}) {
      invocation.commands.push_back(Subcommands().at(name).command.get());
    }
  }
  for (int index = 1; index < argc; ++index) invocation.command_line += Concat(" ", argv[index]);
  return std::nullopt;
}

std::string FindExtension() {
  namespace fs = std::filesystem;
  if (!ExtensionPath().empty()) return fs::absolute(ExtensionPath());
  const fs::path prefix = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  const fs::path built = prefix / "lockgraph.so";
  return fs::exists(built) ? built : prefix / "lib" / "lockgraph.so";
}

// A thousand connections need more descriptors than the usual soft limit.
void AllowAllDescriptors() {
  rlimit limit{};
  Checked(getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
  limit.rlim_cur = limit.rlim_max;
  Checked(setrlimit(RLIMIT_NOFILE, &limit), "setrlimit");
}

void WriteFile(const std::string& path, std::string_view text, std::ios::openmode mode) {
  std::ofstream file(path, mode);
  file << text << std::flush;
  Checked(file ? 0 : -1, "cannot write " + Quote(path));
}

int RunCommands(const Invocation& invocation) {
  Report report;
  try {
    // Finds a bad path now, not after minutes, and leaves an older page as it is until then.
    if (invocation.page) WriteFile(*invocation.page, "", std::ios::app);
    for (Command* command : invocation.commands) command->Run(report);
    if (invocation.page) {
      WriteFile(*invocation.page, AsHtml(report, invocation.command_line), std::ios::trunc);
    }
  } catch (const std::exception& error) {
    report.failures.emplace_back(error.what());
  }
  Progress("");
  std::cout << (invocation.json ? AsJson(report) : AsText(report)) << std::flush;
  for (const std::string& failure : report.failures) Complain(failure);
  return report.failures.empty() ? 0 : kExitFailure;
}

}  // namespace
}  // namespace lockgraph::bench

int main(int argc, char** argv) {
  using namespace lockgraph::bench;
  try {
    Invocation invocation;
    if (const auto status = ReadArguments(argc, argv, invocation)) return *status;
    if (invocation.quiet) SilenceProgress();
    ExtensionPath() = FindExtension();
    AllowAllDescriptors();
    return RunAndCleanUp([&] { return RunCommands(invocation); });
  } catch (const std::exception& error) {
    Complain(error.what());
    return kExitFailure;
  }
}
