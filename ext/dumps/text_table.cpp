#include "dumps/text_table.h"

#include <algorithm>

#include "core/error.h"
#include "dumps/cells.h"

namespace lockgraph::dumps {
namespace {

constexpr std::string_view kSeparators = ",;\t|";
constexpr std::size_t kLinesSampled = 32;

std::string_view TakeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  if (text.starts_with('\r')) text.remove_prefix(1);
  if (text.starts_with('\n')) text.remove_prefix(1);
  return line;
}

// RFC 4180, and spaces before a quote. Clients that quote nothing leave stray quotes inside cells.
class Delimited {
 public:
  Delimited(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  bool operator()(Row& row) {
    if (rest_.empty()) return false;
    row = {.line = ++line_};
    for (;; rest_.remove_prefix(1)) {
      row.cells.push_back(TakeCell());
      if (!rest_.starts_with(separator_)) break;
    }
    TakeLine(rest_);
    return true;
  }

 private:
  std::string TakeCell() {
    std::string cell;
    const std::size_t start = rest_.find_first_not_of(' ');
    if (start != std::string_view::npos && rest_[start] == '"') {
      for (rest_.remove_prefix(start + 1);; rest_.remove_prefix(1)) {
        const std::size_t quote = rest_.find('"');
        if (quote == std::string_view::npos) {
          Fail(Cause::kInvalid, "line ", line_, " opens a quote that is never closed");
        }
        cell += rest_.substr(0, quote);
        rest_.remove_prefix(quote + 1);
        if (!rest_.starts_with('"')) break;
        cell += '"';
      }
      line_ += static_cast<std::size_t>(std::ranges::count(cell, '\n'));
    }
    // An array of numbers keeps its commas, as psql -A writes it.
    std::size_t array_end = rest_.starts_with('{') ? rest_.find_first_not_of("0123456789,", 1) : 0;
    if (array_end >= rest_.size() || rest_[array_end] != '}') array_end = 0;
    const std::string_view plain =
        rest_.substr(0, rest_.find_first_of(std::string{separator_, '\r', '\n'}, array_end));
    rest_.remove_prefix(plain.size());
    return cell += plain;
  }

  std::string_view rest_;
  char separator_;
  std::size_t line_ = 0;
};

// A table whose columns start where the dashes of its rule do.
class Aligned {
 public:
  Aligned(std::string_view text, std::string_view rule)
      : rest_(text), barred_(rule.find('+') != std::string_view::npos) {
    for (std::size_t place = 0; place < rule.size(); ++place) {
      if (rule[place] == '-' && (place == 0 || rule[place - 1] != '-')) starts_.push_back(place);
    }
  }

  [[nodiscard]] std::size_t columns() const { return starts_.size(); }

  bool operator()(Row& row) {
    if (rest_.empty()) return false;
    row = {.line = ++line_};
    std::string line(TakeLine(rest_));
    if (IsCountOfRows(line)) return true;
    // In a box, a cell's line breaks are printed as they are.
    while (barred_ && line.starts_with('|') && !Strip(line).ends_with('|') && !rest_.empty()) {
      line += Concat(" ", TakeLine(rest_));
      ++line_;
    }
    row.cells = SplitAtBars(line);
    if (row.cells.size() != columns()) row.cells = Cut(line, row.cells.size() > 1);
    return true;
  }

 private:
  // Such as "(3 rows)" or "3 rows selected."
  static bool IsCountOfRows(std::string_view line) {
    return line.substr(std::min(line.find_first_not_of("(0123456789"), line.size()))
        .starts_with(" row");
  }

  [[nodiscard]] std::vector<std::string> SplitAtBars(std::string_view line) const {
    std::vector<std::string> cells(1);
    if (!barred_) return cells;
    if (line.starts_with('|') && line.ends_with('|')) line = line.substr(1, line.size() - 2);
    for (const char letter : line) {
      if (letter == '|') {
        cells.emplace_back();
      } else {
        cells.back() += letter;
      }
    }
    return cells;
  }

  // A line of words, such as a title, runs across the gaps. In a line that starts as a row does,
  // that means that its characters are wider than they were counted, or that nothing is aligned.
  [[nodiscard]] std::vector<std::string> Cut(std::string_view line, bool has_bars) const {
    std::vector<std::string> cells(columns());
    std::size_t column = 0;
    std::size_t place = 0;
    for (const char byte : line) {
      if ((static_cast<unsigned char>(byte) & 0xc0U) != 0x80U) {
        place += byte == '\t' && !barred_ ? kTabStop - place % kTabStop : 1;
      }
      if (column + 1 < columns() && place >= starts_[column + 1]) {
        if (byte != (barred_ ? '|' : ' ') && byte != '\t') return Misaligned(line, has_bars);
        while (column + 1 < columns() && place >= starts_[column + 1]) ++column;
      } else if (byte != '|') {
        cells[column] += byte;
      }
    }
    if (column == 0 && Strip(line).find(' ') != std::string_view::npos)
      return Misaligned(line, has_bars);
    return cells;
  }

  [[nodiscard]] std::vector<std::string> Misaligned(std::string_view line, bool has_bars) const {
    const std::string_view start = Strip(line);
    if (!IsRule(line) && (has_bars || IsInteger(start.substr(0, start.find_first_of(" \t"))))) {
      Fail(Cause::kInvalid, "line ", line_, " does not fit the columns of the rule; export as CSV");
    }
    return {};
  }

  // SQL*Plus pads with tabs.
  static constexpr std::size_t kTabStop = 8;

  std::string_view rest_;
  bool barred_;
  std::vector<std::size_t> starts_;
  std::size_t line_ = 0;
};

// The one that gives a known header, or else that splits the most lines.
char ChooseSeparator(std::string_view text, const Choice& choice) {
  char best = kSeparators.front();
  std::size_t most = 0;
  for (const char separator : kSeparators) {
    std::size_t split = 0;
    std::string_view rest = text;
    for (std::size_t line = 0; line < kLinesSampled && !rest.empty(); ++line) {
      std::string unquoted(TakeLine(rest));
      std::erase(unquoted, '"');
      Row row;
      if (!Delimited(unquoted, separator)(row) || row.cells.size() < 2) continue;
      if (FindColumns(row.cells, choice)) return separator;
      ++split;
    }
    if (split > most) best = separator;
    most = std::max(most, split);
  }
  return best;
}

}  // namespace

Dump ReadTextDump(std::string_view text, const Choice& choice) {
  if (text.find('\0') != std::string_view::npos) {
    Fail(Cause::kInvalid, "it is UTF-16, or is not text; save it as CSV in UTF-8");
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::string_view rest = text;
  for (std::size_t number = 0; number < kLinesSampled && !rest.empty(); ++number) {
    const std::string_view line = TakeLine(rest);
    if (line.starts_with("-[ RECORD ") || line.ends_with(". row ***************************")) {
      Fail(Cause::kInvalid, "it has a line for each cell; export it without \\x or \\G");
    }
    if (!IsRule(line) || line.find('|') != std::string_view::npos) continue;
    if (const Aligned table(text, line); table.columns() > 1) return ReadDump(table, choice);
  }
  return ReadDump(Delimited(text, ChooseSeparator(text, choice)), choice);
}

}  // namespace lockgraph::dumps
