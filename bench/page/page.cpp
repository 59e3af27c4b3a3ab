#include "page/page.h"

#include <sqlite3.h>
#include <sys/utsname.h>

#include "harness/child.h"
#include "page/charts.h"
#include "page/markup.h"

namespace lockgraph::bench {
namespace {

// The series differ in dash as well as in colour, for print and for colour-blind readers.
constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>lockgraph benchmarks</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 1160px; margin: 2rem auto; padding: 0 1rem }
h2 { font-size: 1.15rem; margin-top: 2rem; padding-top: 1rem; border-top: 1px solid #d8dde4 }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(320px, 1fr));
          gap: 1rem 2.2rem; margin-bottom: .8rem }
.failure { color: #b3261e; font-weight: 600 }
figure { margin: 0 }
figcaption { font-size: 14px; font-weight: 600; margin-bottom: .3rem }
small { display: block; min-height: 1.45em; font-weight: 400; color: #5b6675 }
details, .beside { overflow-x: auto }
@media (min-width: 720px) { .beside { grid-column: span 2 } }
summary { color: #5b6675; cursor: pointer }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .7rem; text-align: right; border-bottom: 1px solid #e6e9ee }
.words { text-align: left }
text { font-size: 12px; fill: #1c2430; dominant-baseline: central }
.tick { font-size: 11px; fill: #5b6675; text-anchor: middle }
.end { text-anchor: end }
.grid { stroke: #e0e4ea }
circle { fill: currentColor }
.bar { stroke: currentColor; stroke-width: 13 }
.stem { stroke: currentColor; stroke-dasharray: 1 3 }
.peer { color: #8793a3 }
.ours { color: #0072b2; font-weight: 700 }
.series polyline, .key { fill: none; stroke: currentColor; stroke-width: 2 }
.s0 { color: #0072b2 }
.s1 { color: #e69f00; stroke-dasharray: 9 3 }
.s2 { color: #009e73; stroke-dasharray: 2 2 }
.s3 { color: #d55e00; stroke-dasharray: 9 3 2 3 }
.s4 { color: #a4508b; stroke-dasharray: 5 4 }
</style></head><body>
<h1>lockgraph benchmarks</h1>
)";

std::string HtmlTable(const Table& table) {
  const auto cell = [&](std::string_view tag, std::size_t column, std::string_view text) {
    return Concat("<", tag, table.HasText(column) ? " class='words'>" : ">", Escaped(text), "</",
                  tag, ">");
  };
  std::string out = "<table><tr>";
  for (std::size_t column = 0; column < table.columns.size(); ++column) {
    out += cell("th", column, table.columns[column]);
  }
  for (const auto& row : table.rows) {
    out += "</tr>\n<tr>";
    for (std::size_t column = 0; column < row.size(); ++column) {
      out += cell("td", column, row[column].Text());
    }
  }
  return out + "</tr></table>";
}

// The table stands beside a lone chart, and is folded away under several.
std::string Section(const Table& table) {
  std::vector<std::string> figures;
  for (const Chart& chart : table.charts) {
    for (std::string& figure : Figures(table, chart)) figures.push_back(std::move(figure));
  }
  std::string out = Concat("<h2>", Escaped(table.title), "</h2>\n<div class='charts'>");
  for (const std::string& figure : figures) out += figure;
  if (figures.size() <= 1)
    return Concat(out, "<div class='beside'>", HtmlTable(table), "</div></div>\n");
  return Concat(out, "</div><details><summary>Table</summary>", HtmlTable(table), "</details>\n");
}

}  // namespace

std::string AsHtml(const Report& report, std::string_view command_line) {
  utsname system{};
  uname(&system);
  std::string page = Concat(kHead, "<p><code>", Escaped(command_line), "</code><br>", CoreCount(),
                            " cores, ", Escaped(system.machine), ", Linux ",
                            Escaped(system.release), ", SQLite ", sqlite3_libversion(), "</p>\n");
  for (const std::string& failure : report.failures) {
    page += Concat("<p class='failure'>Failed: ", Escaped(failure), "</p>\n");
  }
  for (const std::string& note : report.notes) page += Concat("<p>", Escaped(note), "</p>\n");
  for (const Table& table : report.tables) page += Section(table);
  return page + "</body></html>\n";
}

}  // namespace lockgraph::bench
