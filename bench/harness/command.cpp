#include "harness/command.h"

#include <algorithm>
#include <boost/algorithm/string/split.hpp>
#include <charconv>
#include <sstream>

#include "harness/failure.h"

namespace lockgraph::bench {
namespace {

template <typename Value>
std::string Typed(const Value& value) {
  std::ostringstream out;
  out << value;
  return out.str();
}

template <typename Value>
std::string Typed(const std::vector<Value>& values) {
  std::string out;
  for (const Value& value : values) out += (out.empty() ? "" : ",") + Typed(value);
  return out;
}

template <typename Number>
auto NumberParser(Number least, Number most) {
  return [=](std::string_view typed) {
    const std::string_view text = Trim(typed);
    Number value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    const bool in_range = value >= least && value <= most;
    if (error != std::errc() || end != text.data() + text.size() || !in_range) {
      GiveUp(Quote(typed), std::integral<Number> ? " is not a whole number" : " is not a number",
             " from ", Typed(least), " to ", Typed(most));
    }
    return value;
  };
}

auto WordParser(Words words) {
  return [=](std::string_view typed) {
    const auto index = ParseWord<std::size_t>(typed, words);
    if (!index) GiveUp(Quote(typed), " is not ", ListWords(words));
    return std::string(words[*index]);
  };
}

template <typename Value>
Option Single(std::string flag, std::string help, const char* kind, Value& value, auto parse) {
  return {std::move(flag), std::move(help), Concat(kind, "=", Typed(value)),
          [&value, parse](std::string_view text) { value = parse(text); }};
}

template <typename Value>
auto ListParser(auto parse) {
  return [=](std::string_view text) {
    std::vector<std::string> items;
    boost::split(items, text, [](char letter) { return letter == ','; });
    std::vector<Value> values;
    for (const std::string& item : items) {
      const Value value = parse(item);
      if (std::find(values.begin(), values.end(), value) == values.end()) values.push_back(value);
    }
    return values;
  };
}

}  // namespace

Option FlagOption(std::string flag, std::string help, bool& value) {
  return {std::move(flag), std::move(help), "", [&value](std::string_view) { value = true; }};
}

Option NumberOption(std::string flag, std::string help, int& value, int least, int most) {
  return Single(std::move(flag), std::move(help), "N", value, NumberParser(least, most));
}

Option NumberOption(std::string flag, std::string help, double& value, double least, double most) {
  return Single(std::move(flag), std::move(help), "X", value, NumberParser(least, most));
}

Option NumberOption(std::string flag, std::string help, std::vector<int>& values, int least,
                    int most) {
  return Single(std::move(flag), std::move(help), "LIST", values,
                ListParser<int>(NumberParser(least, most)));
}

Option WordOption(std::string flag, std::string help, std::string& value, Words words) {
  help += ": " + ListWords(words);
  return Single(std::move(flag), std::move(help), "WORD", value, WordParser(words));
}

Option WordOption(std::string flag, std::string help, std::vector<std::string>& values,
                  Words words) {
  return Single(std::move(flag), std::move(help), "LIST", values,
                ListParser<std::string>(WordParser(words)));
}

std::map<std::string, Subcommand>& Subcommands() {
  static std::map<std::string, Subcommand> subcommands;
  return subcommands;
}

}  // namespace lockgraph::bench
