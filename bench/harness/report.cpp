#include "harness/report.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "core/text.h"

namespace lockgraph::bench {
namespace {

bool progress_silenced = false;

struct Thousands : std::numpunct<char> {
  [[nodiscard]] std::string do_grouping() const override { return "\3"; }
};

std::string Aligned(const Table& table) {
  std::vector<std::vector<std::string>> lines = {table.columns};
  std::vector<std::size_t> widths;
  for (const std::string& column : table.columns) widths.push_back(column.size());
  for (const auto& row : table.rows) {
    auto& line = lines.emplace_back();
    for (std::size_t column = 0; column < widths.size(); ++column) {
      line.push_back(row.at(column).Text());
      widths[column] = std::max(widths[column], line.back().size());
    }
  }
  std::string out = table.title + "\n";
  for (const auto& line : lines) {
    for (std::size_t column = 0; column < widths.size(); ++column) {
      const std::string padding(widths[column] - line[column].size(), ' ');
      out += "  " + (table.HasText(column) ? line[column] + padding : padding + line[column]);
    }
    out.erase(out.find_last_not_of(' ') + 1) += '\n';
  }
  return out;
}

nlohmann::ordered_json CellJson(const Cell& cell) {
  if (cell.IsText()) return cell.Text();
  if (const auto* count = std::get_if<std::int64_t>(&cell.value())) return *count;
  return cell.Number();  // NaN is written as null.
}

}  // namespace

Cell::Cell(double measurement) {
  if (std::isfinite(measurement)) value_ = measurement;
}

double Cell::Number() const {
  if (const auto* count = std::get_if<std::int64_t>(&value_)) return static_cast<double>(*count);
  const auto* measurement = std::get_if<double>(&value_);
  return measurement != nullptr ? *measurement : NAN;
}

std::string Cell::Text() const {
  if (IsText()) return std::get<std::string>(value_);
  const double number = Number();
  if (std::isnan(number)) return "-";
  int decimals = 0;
  if (std::holds_alternative<double>(value_) && number != 0) {
    decimals = std::clamp(2 - static_cast<int>(std::floor(std::log10(std::abs(number)))), 0, 6);
  }
  std::ostringstream out;
  out.imbue(std::locale(out.getloc(), new Thousands));
  out << std::fixed << std::setprecision(decimals) << number;
  return out.str();
}

std::size_t Table::Column(std::string_view column) const {
  return static_cast<std::size_t>(std::find(columns.begin(), columns.end(), column) -
                                  columns.begin());
}

bool Table::HasText(std::size_t column) const {
  return std::any_of(rows.begin(), rows.end(),
                     [&](const auto& row) { return row.at(column).IsText(); });
}

std::string AsText(const Report& report) {
  std::string out;
  for (const Table& table : report.tables) out += (out.empty() ? "" : "\n") + Aligned(table);
  if (!out.empty() && !report.notes.empty()) out += '\n';
  for (const std::string& note : report.notes) out += note + '\n';
  return out;
}

std::string AsJson(const Report& report) {
  using Json = nlohmann::ordered_json;
  Json out;
  for (const Table& table : report.tables) {
    Json rows = Json::array();
    for (const auto& cells : table.rows) {
      Json& row = rows.emplace_back();
      for (std::size_t column = 0; column < table.columns.size(); ++column) {
        row[table.columns[column]] = CellJson(cells.at(column));
      }
    }
    out[table.name] = std::move(rows);
  }
  out["notes"] = report.notes;
  out["failures"] = report.failures;
  return out.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

void Progress(std::string_view line) {
  if (progress_silenced) return;
  if (isatty(STDERR_FILENO) != 0) {
    std::cerr << Concat("\r\x1b[K", line);
  } else if (!line.empty()) {
    std::cerr << Concat(line, "\n");
  }
}

void SilenceProgress() { progress_silenced = true; }

}  // namespace lockgraph::bench
