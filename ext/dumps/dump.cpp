#include "dumps/dump.h"

#include <algorithm>
#include <array>
#include <deque>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "core/error.h"
#include "dumps/cells.h"
#include "graph/dot.h"

namespace lockgraph::dumps {
namespace {

// Titles, notes and empty rows may come before the header.
constexpr std::size_t kRowsAboveHeader = 30;

// One row's two sides, before any array is taken apart.
struct Wait {
  Dump::Node waiter;
  Dump::Node blocker;
  std::string waiter_instance;
  std::string blocker_instance;
};

std::size_t CountFilled(const Row& row) {
  return static_cast<std::size_t>(std::ranges::count_if(
      row.cells, [](const std::string& cell) { return !Strip(cell).empty() && !IsRule(cell); }));
}

// A spreadsheet writes a long number as 4.21E+14, which makes many transactions one.
bool IsRounded(std::string_view id) {
  const std::size_t exponent = id.find_first_of("eE");
  return exponent != std::string_view::npos && id.substr(exponent + 1).starts_with('+') &&
         id.find_first_not_of("0123456789.,") == exponent && exponent > 0;
}

bool MeansNobody(std::string_view blocker) { return blocker == "0" || blocker == "{}"; }

bool IsTotal(std::string_view cell) {
  constexpr auto kTotals =
      std::to_array<std::string_view>({"total", "totals", "grand total", "sum"});
  return ParseWord<int>(Strip(cell), kTotals).has_value();
}

class DumpReader {
 public:
  DumpReader(const NextRow& next_row, const Choice& choice)
      : next_row_(next_row), choice_(choice) {}

  Dump Read() {
    FindHeader();
    for (const Row& row : ahead_) Add(row);
    for (Row row; has_more_ && next_row_(row);) Add(row);
    if (ends_in_total_) Fail(Cause::kInvalid, "the last row is a total of the ids; remove it");
    if (header_.line == 0) CheckImport();
    JudgeHeader();
    if (by_position_) CheckAlike();
    UngroupNumbers();
    NameInstances();
    return Connect();
  }

 private:
  void FindHeader() {
    for (Row row; ahead_.size() <= kRowsAboveHeader && (has_more_ = next_row_(row));) {
      for (std::string& cell : row.cells) cell = std::string(Strip(cell));
      if (const auto found = FindColumns(row.cells, choice_)) {
        columns_ = *found;
        header_ = std::move(row);
        return ahead_.clear();
      }
      ahead_.push_back(row);
    }
    while (!ahead_.empty() && ahead_.front().line != 0 && CountFilled(ahead_.front()) < 2) {
      ahead_.pop_front();
    }
    if (ahead_.empty()) {
      Fail(Cause::kInvalid, "no line has two columns, for the waiter and the blocker; separate ",
           "them with commas, semicolons, tabs or bars");
    }
    header_ = std::move(ahead_.front());
    ahead_.pop_front();
    if (!choice_.waiter.empty()) {
      FailAmbiguous(header_.cells, Concat(Quote(choice_.waiter), " and ", Quote(choice_.blocker),
                                          " are not both there"));
    }
    for (const Row& row : ahead_) {
      if (std::ranges::none_of(row.cells, IsColumnName)) continue;
      FailAmbiguous(row.cells, "this header is below a title, and has no known pair");
    }
    columns_ = FirstTwoColumns(header_.cells);
    by_position_ = true;
  }

  [[nodiscard]] Wait WaitOf(const Row& row) const {
    const auto cell = [&](std::optional<std::size_t> column) -> Dump::Node {
      if (!column || *column >= row.cells.size()) return {};
      return {IdOf(row.cells[*column]), *column < row.is_number.size() && row.is_number[*column]};
    };
    return {cell(columns_.waiter), cell(columns_.blocker), cell(columns_.waiter_instance).name,
            cell(columns_.blocker_instance).name};
  }

  void Add(const Row& row) {
    CheckWidth(row);
    Wait wait = WaitOf(row);
    CheckNotContinued(row, wait);
    if (!Admits(wait)) return;
    ends_in_total_ = std::min(columns_.waiter, columns_.blocker) > 0 && IsTotal(row.cells.front());
    waits_.push_back(std::move(wait));
  }

  // False where a side is nobody. Raises where an id is damaged.
  [[nodiscard]] bool Admits(const Wait& wait) const {
    if (wait.blocker.name.empty()) return false;
    if (wait.waiter.name.empty()) {
      if (!columns_.of_numbers || columns_.may_lack_waiter || MeansNobody(wait.blocker.name))
        return false;
      Fail(Cause::kInvalid, "a row has the blocker ", Quote(wait.blocker.name),
           " and no waiter; mend or remove that row");
    }
    for (const std::string& id : {wait.waiter.name, wait.blocker.name}) {
      if (!IsRounded(id)) continue;
      Fail(Cause::kInvalid, Quote(id), " has lost digits, as a spreadsheet rounds long numbers; ",
           "use the file that the server wrote");
    }
    if (columns_.of_innodb_transactions && wait.waiter.name == "0") {
      FailAmbiguous(header_.cells,
                    "transaction 0 waits, and that is every read-only one; export waiting_pid and "
                    "blocking_pid from sys.innodb_lock_waits");
    }
    return true;
  }

  // A separator inside a cell moves every later cell along.
  void CheckWidth(const Row& row) const {
    const std::size_t width = header_.cells.size();
    if (row.cells.size() <= width || (std::max(columns_.waiter, columns_.blocker) < 2 && width > 2))
      return;
    if (std::ranges::all_of(std::span(row.cells).subspan(width),
                            [](const std::string& cell) { return Strip(cell).empty(); })) {
      return;
    }
    Fail(Cause::kInvalid, "line ", row.line, " has ", row.cells.size(), " cells and the header ",
         width, "; put quotes around cells that hold the separator, as psql --csv does");
  }

  // A line break inside a cell leaves a row without its later cells.
  void CheckNotContinued(const Row& row, const Wait& wait) {
    if (!columns_.of_numbers || row.cells.size() < 2) return;
    if (follows_short_row_ && !IsInteger(wait.waiter.name) &&
        std::ranges::any_of(row.cells,
                            [](const std::string& cell) { return !IdOf(cell).empty(); })) {
      Fail(Cause::kInvalid, "line ", row.line, " seems to go on from the one before; put quotes ",
           "around cells that hold a line break, as psql --csv does");
    }
    follows_short_row_ = row.cells.size() <= std::max(columns_.waiter, columns_.blocker);
  }

  // The shell's .import only warns of these files, and makes a table without their waits.
  void CheckImport() const {
    if (header_.cells.front().starts_with("sep=")) {
      Fail(Cause::kInvalid, "the file's line sep= became the header; use .import --skip 1");
    }
    const auto spans_lines = [](const std::string& name) {
      return name.find('\r') != std::string::npos;
    };
    if (waits_.empty() && std::ranges::any_of(header_.cells, spans_lines)) {
      Fail(Cause::kInvalid, "the whole file became the header, as its lines end in CR alone; ",
           "save it with LF, or use lockgraph graph");
    }
  }

  // The header may come again on each page, or may be no header but the first wait.
  void JudgeHeader() {
    const Wait header = WaitOf(header_);
    const auto is_header = [&](const Wait& wait) {
      return SameWord(wait.waiter.name, header.waiter.name) &&
             SameWord(wait.blocker.name, header.blocker.name);
    };
    const auto appears = [&](const Dump::Node& node, Dump::Node Wait::*side) {
      return std::ranges::any_of(waits_, [&](const Wait& wait) {
        return (wait.*side).name == node.name && !is_header(wait);
      });
    };
    const bool is_waited_for = appears(header.waiter, &Wait::blocker);
    const bool goes_on = appears(header.blocker, &Wait::waiter);
    const bool known = is_waited_for || goes_on || appears(header.waiter, &Wait::waiter) ||
                       appears(header.blocker, &Wait::blocker);
    const bool numbered = IsInteger(header.waiter.name) &&
                          header.blocker.name.find_first_of("0123456789{") != std::string::npos;
    if (by_position_ && header_.line == 0 && header.waiter.name == "0" &&
        header.blocker.name == "1") {
      return;  // A data frame's columns.
    }
    if (by_position_ && (numbered || (known && header_.line != 0))) {
      if (Admits(header)) waits_.insert(waits_.begin(), header);
    } else if (!known) {
      std::erase_if(waits_, is_header);
    } else if (by_position_ && is_waited_for && goes_on &&
               std::ranges::none_of(waits_, is_header)) {
      FailAmbiguous(
          header_.cells,
          "they are also names in the rows, so the first wait may have become the header");
    }
  }

  // Numbers that wait for words, or words for numbers, can never close a cycle.
  void CheckAlike() const {
    const auto numbers = [&](Dump::Node Wait::*side) {
      return static_cast<std::size_t>(std::ranges::count_if(waits_, [&](const Wait& wait) {
        return (wait.*side).name.find_first_not_of("0123456789-{}[],; ") == std::string::npos;
      }));
    };
    const std::size_t waiters = numbers(&Wait::waiter);
    const std::size_t blockers = numbers(&Wait::blocker);
    if (header_.cells.size() > 2 && !waits_.empty() && std::min(waiters, blockers) == 0 &&
        std::max(waiters, blockers) == waits_.size()) {
      FailAmbiguous(header_.cells, "of the first two, only one holds numbers");
    }
  }

  // A waiter is never a list, so its 12,345 shows that a spreadsheet has grouped the digits.
  void UngroupNumbers() {
    std::unordered_set<std::string> plain;
    bool grouped = false;
    for (const Wait& wait : waits_) {
      grouped |= Ungroup(wait.waiter.name).has_value();
      if (IsInteger(wait.waiter.name)) plain.insert(wait.waiter.name);
    }
    for (Wait& wait : waits_) {
      const auto blocker = Ungroup(wait.blocker.name);
      if (blocker && !grouped && plain.contains(*blocker)) {
        Fail(Cause::kInvalid, "the blocker ", Quote(wait.blocker.name), " may be one number or ",
             "a list; write it as ", *blocker, ", or in braces");
      }
      if (!grouped) continue;
      if (blocker) wait.blocker = {*blocker};
      if (const auto waiter = Ungroup(wait.waiter.name)) wait.waiter = {*waiter};
    }
  }

  void NameInstances() {
    std::set<std::string> instances;
    for (const Wait& wait : waits_) instances.insert({wait.waiter_instance, wait.blocker_instance});
    instances.erase("");
    if (instances.size() < 2) return;
    if (!columns_.waiter_instance || !columns_.blocker_instance) {
      Fail(Cause::kInvalid, "the sessions are of several instances, and only one side says which; ",
           "export both inst_id and blocking_instance from gv$session");
    }
    for (Wait& wait : waits_) {
      wait.waiter = {Concat(wait.waiter.name, "@", wait.waiter_instance)};
      if (wait.blocker.name != "0")
        wait.blocker = {Concat(wait.blocker.name, "@", wait.blocker_instance)};
    }
  }

  // One damaged id would break its cycle.
  static void CheckBothNumbers(std::string_view waiter, std::string_view blocker) {
    if (IsInteger(waiter) == IsInteger(blocker)) return;
    Fail(Cause::kInvalid, Quote(waiter), " waits for ", Quote(blocker),
         ", and only one of them is ", "a number; mend or remove that row");
  }

  Dump Connect() {
    // Whatever waits is a name, however much it looks like a list or like nobody.
    std::unordered_set<std::string_view> waiters;
    for (const Wait& wait : waits_) {
      if (wait.waiter.name != "0" || wait.blocker.name != "0") waiters.insert(wait.waiter.name);
    }
    Dump dump;
    std::unordered_map<std::string, std::size_t> numbers;
    const auto number = [&](const Dump::Node& node) {
      const auto [entry, is_new] = numbers.try_emplace(node.name, dump.nodes.size());
      if (is_new) dump.nodes.push_back(node);
      return entry->second;
    };
    std::set<std::pair<std::size_t, std::size_t>> seen;
    for (const Wait& wait : waits_) {
      const std::string& cell = wait.blocker.name;
      for (const std::string& name : waiters.contains(cell) ? std::vector{cell} : MembersOf(cell)) {
        if (name == "0" && !waiters.contains(name)) continue;
        if (columns_.of_sessions && name == wait.waiter.name) continue;
        if (columns_.of_numbers) CheckBothNumbers(wait.waiter.name, name);
        const std::size_t from = number(wait.waiter);
        const std::size_t to =
            number({name, wait.waiter.is_number && name != cell ? IsInteger(name)
                                                                : wait.blocker.is_number});
        if (seen.emplace(from, to).second) dump.arcs.push_back({from, to});
      }
    }
    return dump;
  }

  const NextRow& next_row_;
  const Choice& choice_;
  bool has_more_ = true;
  // Rows that were read in search of the header.
  std::deque<Row> ahead_;
  Row header_;
  Columns columns_;
  bool by_position_ = false;
  bool ends_in_total_ = false;
  bool follows_short_row_ = false;
  std::vector<Wait> waits_;
};

}  // namespace

Dump ReadDump(const NextRow& next_row, const Choice& choice) {
  if (choice.waiter.empty() != choice.blocker.empty() ||
      (!choice.waiter.empty() && SameWord(choice.waiter, Trim(choice.blocker)))) {
    Fail(Cause::kInvalid, "name one column for the waiter and another for the blocker, or neither");
  }
  return DumpReader(next_row, choice).Read();
}

std::optional<std::pair<std::string, std::string>> FindLookAlikes(const Dump& dump) {
  std::unordered_map<std::string, std::string_view> by_folded;
  for (const Dump::Node& node : dump.nodes) {
    std::string folded = node.name.substr(0, node.name.find_last_not_of('.') + 1);
    for (char& letter : folded) {
      if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
    }
    const auto [first, is_new] = by_folded.try_emplace(std::move(folded), node.name);
    if (!is_new) return std::pair(std::string(first->second), node.name);
  }
  return std::nullopt;
}

Marks::Marks(const Dump& dump) : group(dump.nodes.size()), victim(dump.nodes.size()) {
  std::size_t number = 0;
  for (const graph::Group& each : graph::FindGroups(dump.nodes.size(), dump.arcs)) {
    ++number;
    for (const TxnId member : each.members) group[member] = number;
    for (const TxnId member : each.victims) victim[member] = true;
  }
}

std::string DumpDot(const Dump& dump) {
  const Marks marks(dump);
  const auto name = [&](std::size_t node) { return graph::DotString(dump.nodes[node].name); };
  std::string out(graph::kDotStart);
  for (std::size_t node = 0; node < dump.nodes.size(); ++node) {
    out += graph::DotNode(dump.nodes[node].name, marks.OnCycle(node), marks.victim[node]);
  }
  for (const graph::Arc& arc : dump.arcs) {
    out += Concat("  ", name(arc.waiter), " -> ", name(arc.blocker),
                  marks.OnCycle(arc) ? " [color=red]" : "", ";\n");
  }
  return out + "}\n";
}

}  // namespace lockgraph::dumps
