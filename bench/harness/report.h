#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace lockgraph::bench {

// Text, a count, a measurement, or nothing. A measurement that is not finite (0 / 0) is nothing.
class Cell {
 public:
  using Value = std::variant<std::monostate, std::string, std::int64_t, double>;

  Cell() = default;
  Cell(const char* text) : value_(std::string(text)) {}
  Cell(std::string_view text) : value_(std::string(text)) {}
  Cell(std::string text) : value_(std::move(text)) {}
  Cell(std::integral auto count) : value_(static_cast<std::int64_t>(count)) {}
  Cell(double measurement);

  [[nodiscard]] const Value& value() const { return value_; }
  [[nodiscard]] bool IsText() const { return std::holds_alternative<std::string>(value_); }
  // NaN unless it holds a number.
  [[nodiscard]] double Number() const;
  // With separators for thousands, and three significant digits below 100.
  [[nodiscard]] std::string Text() const;

 private:
  Value value_;
};

// How the HTML page draws a table: one colour for each value in the column `series`, and for each
// value in the column `across`, if there is one, a point on a line or a panel of bars.
struct Chart {
  enum class Kind : std::uint8_t { kBars, kLines };
  Kind kind;
  std::string title;
  std::string series;
  std::string value;
  std::string across;
};

struct Table {
  std::string name;  // Its key in JSON.
  std::string title;
  std::vector<std::string> columns;  // In snake_case, ending with the unit: p99_us.
  std::vector<std::vector<Cell>> rows;
  std::vector<Chart> charts;

  [[nodiscard]] std::size_t Column(std::string_view column) const;
  // Such a column is aligned to the left.
  [[nodiscard]] bool HasText(std::size_t column) const;
};

struct Report {
  std::vector<Table> tables;
  std::vector<std::string> notes;
  // Checks of correctness that failed. The tables are still shown, and the exit status is 1.
  std::vector<std::string> failures;
};

std::string AsText(const Report& report);
// {"<table>": [{"<column>": value, ...}, ...], ..., "notes": [...], "failures": [...]}
std::string AsJson(const Report& report);

// Shows what is going on, on stderr. A terminal keeps only the latest line; an empty one clears it.
void Progress(std::string_view line);
void SilenceProgress();

}  // namespace lockgraph::bench
