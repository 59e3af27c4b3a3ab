#include <algorithm>
#include <climits>

#include "blocking_tree.h"
#include "locks.h"
#include "space/lasting_history.h"
#include "sqlite/binding/json.h"
#include "sqlite/tables/history_table.h"
#include "subcommand.h"

namespace lockgraph::cli {
namespace {

constexpr std::size_t kDefaultEventsShown = 20;
constexpr std::size_t kEventLinesShown = 8;

struct HistoryOptions {
  std::optional<std::size_t> last;
  std::vector<std::string> kinds;
};

std::vector<EventKind> ParseKinds(const std::vector<std::string>& typed) {
  std::vector<EventKind> kinds;
  for (const std::string& word : typed) {
    const auto kind = ParseWord<EventKind>(word, history::kEventKindWords);
    if (!kind) {
      Fail(Cause::kInvalid, "--kind cannot be ", Quote(word), "; it is ",
           ListWords(history::kEventKindWords));
    }
    kinds.push_back(*kind);
  }
  return kinds;
}

std::string Headline(const Event& event) {
  std::string text = Concat("ID ", event.id, "  ", sqlite::FormatTime(event.at_us), "  ",
                            Word(event.kind), "  ", Printable(event.txn));
  if (event.waited_us == history::kDidNotWait) return text;
  const bool unfinished = event.kind == EventKind::kLongWait && event.end == WaitEnd::kUnknown;
  return Concat(text, " waited ", unfinished ? "at least " : "", DescribeDuration(event.waited_us),
                " for ", DescribeName(event.name, event.site), " in ", Printable(event.mode),
                event.end == WaitEnd::kGranted ? ", and got it" : "");
}

std::string DescribeEvent(const Event& event) {
  std::string text = Headline(event) + "\n";
  // A deadlock's message only tells the edges again.
  if (!event.message.empty() && (event.edges.empty() || event.kind == EventKind::kKilled ||
                                 event.kind == EventKind::kLeaseLost)) {
    text += Concat("  ", Printable(event.message), "\n");
  }
  for (std::size_t index = 0; index < std::min(event.edges.size(), kEventLinesShown); ++index) {
    const Event::Edge& edge = event.edges[index];
    text += Concat("  ", Printable(edge.waiter), " waited for ", Printable(edge.blocker), " on ",
                   DescribeName(edge.name, edge.site), "\n");
  }
  if (event.edges.size() > kEventLinesShown) text += "  and more, which --json lists\n";
  for (std::size_t index = 0; index < std::min(event.parties.size(), kEventLinesShown); ++index) {
    const Event::Party& party = event.parties[index];
    if (party.pid == 0) continue;
    text +=
        Concat("  ",
               DescribeTxn({.name = party.txn,
                            .state = "active",
                            .pid = static_cast<std::int32_t>(party.pid),
                            .program = party.program,
                            .label = party.label}),
               party.statement.empty() ? "" : "  in: ", Printable(Squeeze(party.statement)), "\n");
  }
  return text;
}

std::string HistoryText(std::span<const Event> shown, std::size_t matching) {
  if (shown.empty()) return "Nothing is on record.\n";
  std::string text;
  if (shown.size() < matching) {
    text = Concat("The last ", shown.size(), " of ", matching, " events; --last N shows more.\n");
  }
  for (const Event& event : shown) text += (text.empty() ? "" : "\n") + DescribeEvent(event);
  return text;
}

}  // namespace

Handler DeclareHistory(CLI::App& parser) {
  const auto options = std::make_shared<HistoryOptions>();
  parser.add_option("--last", options->last, "How many (default: 20, and with --json all)")
      ->check(CLI::Range(1, INT_MAX));
  parser.add_option("--kind", options->kinds, "Only these, such as deadlock,timeout")
      ->delimiter(',')
      ->allow_extra_args(false);
  return [options](const Invocation& invocation) {
    const std::vector<EventKind> kinds = ParseKinds(options->kinds);
    std::vector<Event> events = space::ReadHistory(*OpenSession(invocation.database));
    std::erase_if(events, [&](const Event& event) {
      return !kinds.empty() && std::ranges::count(kinds, event.kind) == 0;
    });
    const std::size_t most =
        options->last.value_or(invocation.json ? events.size() : kDefaultEventsShown);
    const auto shown = std::span(events).last(std::min(most, events.size()));
    Print(invocation.json ? sqlite::JsonArray(shown, sqlite::EventAsJson).text + "\n"
                          : HistoryText(shown, events.size()));
    return kExitDone;
  };
}

}  // namespace lockgraph::cli
