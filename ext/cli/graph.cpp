#include <cstdio>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "deadlock/history.h"
#include "dining/dining.h"
#include "drawing.h"
#include "dumps/text_table.h"
#include "lock/graph_latch.h"
#include "locks.h"
#include "os/paths.h"
#include "os/program/terminal.h"
#include "philosophers.h"
#include "space/lasting_history.h"
#include "space/snapshot.h"
#include "subcommand.h"

namespace lockgraph::cli {
namespace {

// Graphviz can take minutes over more.
constexpr std::size_t kMostSvgEdges = 1000;

struct GraphOptions {
  std::optional<std::string> deadlock;
  std::optional<std::string> event;
  bool svg = false;
  bool dump = false;
  dumps::Choice columns;
};

Drawing DrawOneOf(const std::vector<Event>& events, std::string_view typed, std::string_view noun) {
  if (events.empty()) Fail(Cause::kInvalid, "no ", noun, " is on record");
  if (SameWord(typed, "last")) return DrawEvent(events.back());
  const auto found = std::ranges::find(events, ParseInteger(typed).value_or(0), &Event::id);
  if (found == events.end()) {
    Fail(Cause::kInvalid, "there is no ", noun, " ", Quote(typed),
         "; give an ID from lockgraph history, or last");
  }
  return DrawEvent(*found);
}

Drawing DrawPast(Session& session, std::string_view typed) {
  const auto kept = UnderGraphLatch(
      session, [&](const GraphLatched& latched) { return deadlock::ReadDeadlocks(latched); });
  if (kept.empty()) {
    std::vector<Event> events = space::ReadHistory(session);
    std::erase_if(events, [](const Event& event) {
      return event.kind < EventKind::kDeadlock || event.kind > EventKind::kWounded;
    });
    return DrawOneOf(events, typed, "deadlock");
  }
  if (SameWord(typed, "last")) return DrawDeadlock(kept.back());
  const auto found =
      std::ranges::find(kept, ParseInteger(typed).value_or(0), &deadlock::Deadlock::id);
  if (found == kept.end()) {
    Fail(Cause::kInvalid, "there is no deadlock ", Quote(typed), "; give an ID from ",
         kept.front().id, " to ", kept.back().id, ", or last");
  }
  return DrawDeadlock(*found);
}

bool IsDump(const GraphOptions& options, const std::string& file) {
  const std::string ending = os::ToText(os::ToPath(file).extension());
  return options.dump || !options.columns.waiter.empty() || !options.columns.blocker.empty() ||
         SameWord(ending, ".csv") || SameWord(ending, ".tsv");
}

Drawing DrawFile(const GraphOptions& options, const std::string& path) {
  if (options.deadlock || options.event) {
    Fail(Cause::kInvalid, options.event ? "--history" : "--deadlock",
         " needs a database, and not a dump");
  }
  std::ifstream file(os::ToPath(path), std::ios::binary);
  if (!file || std::filesystem::is_directory(os::ToPath(path))) {
    throw ExitError(kExitNoInput, Cause::kInvalid,
                    Concat("cannot read '", Printable(path),
                           "': ", std::generic_category().message(file ? EISDIR : errno)));
  }
  std::ostringstream text;
  text << file.rdbuf();
  try {
    const dumps::Dump dump = ReadTextDump(text.view(), options.columns);
    if (const auto alike = FindLookAlikes(dump)) {
      const std::string note = Concat("lockgraph: warning: ", Quote(alike->first), " and ",
                                      Quote(alike->second), " count as two, as ids are exact\n");
      std::fputs(note.c_str(), stderr);
    }
    return DrawDump(dump);
  } catch (const Error& error) {
    Fail(error.cause(), Printable(path), ": ", error.detail());
  }
}

Drawing ReadDrawing(const GraphOptions& options, const std::string& file) {
  if (IsDump(options, file)) return DrawFile(options, file);
  const auto session = OpenSession(FindDatabase(file));
  if (options.event) return DrawOneOf(space::ReadHistory(*session), *options.event, "event");
  if (options.deadlock) return DrawPast(*session, *options.deadlock);
  Drawing drawing = DrawWaits(space::TakeSnapshot(*session, space::kQueuesPart | space::kTxnsPart));
  DrawPhilosophers(dining::ReadDining(*session, std::nullopt, true), drawing);
  return drawing;
}

void PrintThroughGraphviz(const std::string& dot) {
  if (!os::Feed("dot -Tsvg", dot)) {
    throw ExitError(
        kExitUnavailable, Cause::kIo,
        "Graphviz's dot failed or is missing; install graphviz, or leave out --svg for DOT");
  }
}

}  // namespace

Handler DeclareGraph(CLI::App& parser) {
  const auto options = std::make_shared<GraphOptions>();
  parser.add_option("--deadlock", options->deadlock, "A past one: its ID in `status`, or last")
      ->type_name("ID");
  parser.add_option("--history", options->event, "A past event: its ID in `history`, or last")
      ->type_name("ID")
      ->excludes("--deadlock");
  parser.add_flag("--svg", options->svg, "Print SVG, through Graphviz, instead of DOT");
  parser.add_flag("--dump", options->dump,
                  "The file is another database's waits as text, as a .csv or .tsv always is");
  parser.add_option("--waiter", options->columns.waiter, "The dump's column of waiters")
      ->type_name("COLUMN");
  parser.add_option("--blocker", options->columns.blocker, "The dump's column of blockers")
      ->type_name("COLUMN");
  return [options](const Invocation& invocation) {
    if (options->svg && invocation.json) Fail(Cause::kInvalid, "give --svg or --json, not both");
    const Drawing drawing = ReadDrawing(*options, invocation.database);
    if (options->svg) {
      if (drawing.edges.size() > kMostSvgEdges) {
        Fail(Cause::kLimit, "the graph has ", drawing.edges.size(), " edges, and --svg draws ",
             kMostSvgEdges, "; leave it out for DOT, or see lockgraph status");
      }
      PrintThroughGraphviz(AsDot(drawing));
    } else {
      Print(invocation.json ? AsJson(drawing) : AsDot(drawing));
    }
    return kExitDone;
  };
}

}  // namespace lockgraph::cli
