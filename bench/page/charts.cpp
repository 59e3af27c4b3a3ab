#include "page/charts.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "page/markup.h"

namespace lockgraph::bench {
namespace {

constexpr int kWidth = 360;
constexpr std::size_t kColours = 5;

struct Point {
  std::string series;
  std::string across;
  Cell value;
};

std::vector<Point> PointsOf(const Table& table, const Chart& chart) {
  std::vector<Point> points;
  for (const auto& row : table.rows) {
    const Cell& value = row.at(table.Column(chart.value));
    if (std::isnan(value.Number())) continue;
    points.push_back({row.at(table.Column(chart.series)).Text(),
                      chart.across.empty() ? "" : row.at(table.Column(chart.across)).Text(),
                      value});
  }
  return points;
}

std::size_t IndexOf(const std::vector<std::string>& labels, const std::string& label) {
  return static_cast<std::size_t>(std::find(labels.begin(), labels.end(), label) - labels.begin());
}

// The different values of a column, in the table's order.
std::vector<std::string> Labels(const Table& table, const std::string& column) {
  if (column.empty()) return {""};
  std::vector<std::string> labels;
  for (const auto& row : table.rows) {
    const std::string label = row.at(table.Column(column)).Text();
    if (IndexOf(labels, label) == labels.size()) labels.push_back(label);
  }
  return labels;
}

// From zero, or in powers of ten where the values are too far apart for the small ones to show.
class Axis {
 public:
  explicit Axis(const std::vector<Point>& points) {
    double least = HUGE_VAL;
    double most = 0;
    for (const Point& point : points) {
      least = std::min(least, point.value.Number());
      most = std::max(most, point.value.Number());
    }
    logarithmic_ = least > 0 && most > 30 * least;
    if (logarithmic_) {
      const auto last = static_cast<int>(std::ceil(std::log10(most)));
      for (auto power = static_cast<int>(std::floor(std::log10(least))); power <= last; ++power) {
        ticks_.push_back(std::pow(10.0, power));
      }
      return;
    }
    if (most == 0) most = 1;
    const double power = std::pow(10.0, std::floor(std::log10(most / 2)));
    const double step = power * (most <= 5 * power ? 1 : most <= 10 * power ? 2 : 5);
    while (ticks_.empty() || ticks_.back() < most) {
      ticks_.push_back(step * static_cast<double>(ticks_.size()));
    }
  }

  [[nodiscard]] bool logarithmic() const { return logarithmic_; }
  [[nodiscard]] const std::vector<double>& ticks() const { return ticks_; }
  [[nodiscard]] int Place(double value, int first_pixel, int last_pixel) const {
    const double share =
        logarithmic_ ? std::log(value / ticks_.front()) / std::log(ticks_.back() / ticks_.front())
                     : value / ticks_.back();
    return first_pixel + static_cast<int>(std::lround(share * (last_pixel - first_pixel)));
  }

 private:
  bool logarithmic_;
  std::vector<double> ticks_;
};

std::string TickText(double value) {
  std::ostringstream out;
  if (value >= 1e6) {
    out << value / 1e6 << 'M';
  } else if (value >= 1e3) {
    out << value / 1e3 << 'k';
  } else {
    out << value;
  }
  return out.str();
}

std::string SvgText(int x, int y, std::string_view style, std::string_view text) {
  return Concat("<text x='", x, "' y='", y, "' class='", style, "'>", Escaped(text), "</text>");
}

std::string SvgLine(int x1, int y1, int x2, int y2, std::string_view style) {
  return Concat("<line x1='", x1, "' y1='", y1, "' x2='", x2, "' y2='", y2, "' class='", style,
                "'/>");
}

std::string SvgDot(int x, int y, int radius, const Point& point) {
  return Concat("<circle cx='", x, "' cy='", y, "' r='", radius, "'><title>", Escaped(point.series),
                ": ", point.value.Text(), "</title></circle>");
}

std::string Figure(std::string_view title, std::string detail, const Axis& axis, int height,
                   std::string_view drawing) {
  if (axis.logarithmic()) detail += detail.empty() ? "log scale" : ", log scale";
  return Concat("<figure><figcaption>", Escaped(title), "<small>", Escaped(detail),
                "</small></figcaption><svg role='img' viewBox='0 0 ", kWidth, " ", height, "'>",
                drawing, "</svg></figure>\n");
}

// A bar's length means nothing on a logarithmic axis, so there it is a dot.
std::string BarPanel(const Chart& chart, const std::vector<Point>& points) {
  constexpr int kLeft = 84;
  constexpr int kRight = kWidth - 76;
  constexpr int kRow = 22;
  const Axis axis(points);
  const int bottom = kRow * static_cast<int>(points.size());
  std::string drawing;
  for (const double tick : axis.ticks()) {
    const int x = axis.Place(tick, kLeft, kRight);
    drawing += SvgLine(x, 0, x, bottom, "grid") + SvgText(x, bottom + 10, "tick", TickText(tick));
  }
  int y = kRow / 2;
  for (const Point& point : points) {
    const int x = axis.Place(point.value.Number(), kLeft, kRight);
    drawing += Concat("<g class='", point.series == "lockgraph" ? "ours" : "peer", "'>",
                      SvgText(kLeft - 8, y, "end", point.series),
                      SvgLine(kLeft, y, x, y, axis.logarithmic() ? "stem" : "bar"),
                      axis.logarithmic() ? SvgDot(x, y, 5, point) : "",
                      SvgText(kWidth - 2, y, "end", point.value.Text()), "</g>");
    y += kRow;
  }
  const std::string panel = chart.across.empty() ? "" : points.front().across + " " + chart.across;
  return Figure(chart.title, panel, axis, bottom + 20, drawing);
}

std::string LineChart(const Table& table, const Chart& chart, const std::vector<Point>& points) {
  constexpr int kLeft = 40;
  constexpr int kTop = 10;
  constexpr int kBottom = 190;
  constexpr int kLegendTop = kBottom + 52;
  constexpr int kLegendColumns = 3;
  const Axis axis(points);
  const auto levels = Labels(table, chart.across);
  const auto x_of = [&](const std::string& level) {
    return kLeft + (kWidth - kLeft) * static_cast<int>(2 * IndexOf(levels, level) + 1) /
                       static_cast<int>(2 * levels.size());
  };
  std::string drawing = SvgText((kLeft + kWidth) / 2, kBottom + 29, "tick", chart.across);
  for (const double tick : axis.ticks()) {
    const int y = axis.Place(tick, kBottom, kTop);
    drawing +=
        SvgLine(kLeft, y, kWidth, y, "grid") + SvgText(kLeft - 5, y, "tick end", TickText(tick));
  }
  for (const std::string& level : levels)
    drawing += SvgText(x_of(level), kBottom + 13, "tick", level);

  const auto all_series = Labels(table, chart.series);
  int drawn = 0;
  for (const std::string& series : all_series) {
    std::string corners;
    std::string dots;
    for (const Point& point : points) {
      if (point.series != series) continue;
      const int y = axis.Place(point.value.Number(), kBottom, kTop);
      corners += Concat(x_of(point.across), ",", y, " ");
      dots += SvgDot(x_of(point.across), y, 3, point);
    }
    if (corners.empty()) continue;
    const int x = drawn % kLegendColumns * kWidth / kLegendColumns;
    const int y = kLegendTop + 18 * (drawn++ / kLegendColumns);
    drawing += Concat("<g class='series s", IndexOf(all_series, series) % kColours,
                      "'><polyline points='", corners, "'/>", dots, SvgLine(x, y, x + 24, y, "key"),
                      SvgText(x + 29, y, "start", series), "</g>");
  }
  return Figure(chart.title, "", axis, kLegendTop + 18 * (drawn / kLegendColumns) + 10, drawing);
}

}  // namespace

std::vector<std::string> Figures(const Table& table, const Chart& chart) {
  const std::vector<Point> points = PointsOf(table, chart);
  if (points.empty()) return {};
  if (chart.kind == Chart::Kind::kLines) return {LineChart(table, chart, points)};
  std::vector<std::string> figures;
  for (const std::string& panel : Labels(table, chart.across)) {
    std::vector<Point> bars = points;
    std::erase_if(bars, [&](const Point& point) { return point.across != panel; });
    if (!bars.empty()) figures.push_back(BarPanel(chart, bars));
  }
  return figures;
}

}  // namespace lockgraph::bench
