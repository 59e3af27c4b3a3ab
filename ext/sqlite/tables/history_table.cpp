#include "sqlite/tables/history_table.h"

#include "space/lasting_history.h"
#include "sqlite/binding/features.h"
#include "sqlite/binding/json.h"

namespace lockgraph::sqlite {
namespace {

constexpr auto kEventColumns = std::to_array<std::string_view>(
    {"id", "at", "kind", "txn", "site", "name", "waited_ms", "detail"});

Cell TextOrNull(const std::string& text) { return text.empty() ? Cell() : text; }

Json DetailOf(const Event& event) {
  const auto edge = [](const Event::Edge& each) {
    return JsonObject({{"waiter", each.waiter},
                       {"blocker", each.blocker},
                       {"site", each.site},
                       {"name", each.name}});
  };
  const auto party = [](const Event::Party& each) {
    return JsonObject({{"txn", each.txn},
                       {"pid", each.pid != 0 ? each.pid : Cell()},
                       {"program", TextOrNull(each.program)},
                       {"label", TextOrNull(each.label)},
                       {"statement", TextOrNull(each.statement)}});
  };
  const Cell outcome = event.end == WaitEnd::kUnknown   ? Cell()
                       : event.end == WaitEnd::kGranted ? "granted"
                                                        : "left";
  return JsonObject({{"mode", TextOrNull(event.mode)},
                     {"outcome", outcome},
                     {"message", TextOrNull(event.message)},
                     {"waits", JsonArray(event.edges, edge)},
                     {"parties", JsonArray(event.parties, party)},
                     {"abridged", Json{event.abridged ? "true" : "false"}}});
}

Cell CellOf(const Event& event, std::size_t column) {
  switch (column) {
    case 0:
      return event.id;
    case 1:
      return FormatTime(event.at_us);
    case 2:
      return std::string(Word(event.kind));
    case 3:
      return event.txn;
    case 4:
      return TextOrNull(event.site);
    case 5:
      return TextOrNull(event.name);
    case 6:
      return event.waited_us < 0 ? Cell() : static_cast<double>(event.waited_us) / 1000;
    default:
      return DetailOf(event);
  }
}

class EventRows : public Rows {
 public:
  explicit EventRows(std::vector<Event> events) : events_(std::move(events)) {}
  bool Next() override { return ++seen_ <= events_.size(); }
  [[nodiscard]] Cell Get(int column) const override {
    return CellOf(events_[seen_ - 1], static_cast<std::size_t>(column));
  }

 private:
  std::vector<Event> events_;
  std::size_t seen_ = 0;
};

std::unique_ptr<Rows> ReadEventRows(const Scan& scan) {
  return std::make_unique<EventRows>(space::ReadHistory(scan.connection.session()));
}

constexpr auto kHistoryTables = std::to_array<Table>({
    {"lock_history",
     "id INTEGER, at TEXT, kind TEXT, txn TEXT, site TEXT, name TEXT, waited_ms REAL, detail TEXT",
     ReadEventRows},
});

}  // namespace

Json EventAsJson(const Event& event) {
  std::string text;
  for (std::size_t column = 0; column < kEventColumns.size(); ++column) {
    text += Concat(column == 0 ? "{\"" : ",\"", kEventColumns.at(column),
                   "\":", ToJson(CellOf(event, column)).text);
  }
  return {text + "}"};
}

std::span<const Table> HistoryTables() { return kHistoryTables; }

}  // namespace lockgraph::sqlite
