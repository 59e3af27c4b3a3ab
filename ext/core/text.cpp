#include "core/text.h"

#include <algorithm>
#include <array>
#include <boost/locale/utf.hpp>
#include <charconv>
#include <cmath>

namespace lockgraph {
namespace {

namespace utf = boost::locale::utf;

char Fold(char letter) {
  if (letter == '_') return '-';
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

// Takes one character off the front, or one byte where it does not begin a character.
std::optional<utf::code_point> TakeCharacter(std::string_view& bytes) {
  const char* next = bytes.data();
  const auto code = utf::utf_traits<char>::decode(next, bytes.data() + bytes.size());
  const bool valid = code != utf::illegal && code != utf::incomplete;
  bytes.remove_prefix(valid ? static_cast<std::size_t>(next - bytes.data()) : 1);
  return valid ? std::optional(code) : std::nullopt;
}

bool IsControl(utf::code_point code) { return code < 0x20 || (code >= 0x7f && code < 0xa0); }

// Moves characters from `bytes` to the result until that holds `room` bytes.
std::string TakePrintable(std::string_view& bytes, std::size_t room) {
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  std::string out;
  while (!bytes.empty() && out.size() < room) {
    const std::string_view before = bytes;
    const auto code = TakeCharacter(bytes);
    const std::string_view taken = before.substr(0, before.size() - bytes.size());
    if (code && !IsControl(*code)) {
      out += taken;
      continue;
    }
    for (const char byte : taken) {
      const auto value = static_cast<unsigned char>(byte);
      out += {'\\', 'x', kHexDigits[value / 16], kHexDigits[value % 16]};
    }
  }
  return out;
}

template <typename Number>
std::optional<Number> ParseWhole(std::string_view text) {
  text = Trim(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number{};
  const char* end = text.data() + text.size();
  const auto [stop, failure] = std::from_chars(text.data(), end, number);
  return failure == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

}  // namespace

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpaces);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpaces) - first + 1);
}

bool SameWord(std::string_view text, std::string_view word) {
  text = Trim(text);
  return std::equal(text.begin(), text.end(), word.begin(), word.end(),
                    [](char left, char right) { return Fold(left) == Fold(right); });
}

std::optional<double> ParseNumber(std::string_view text) {
  const auto number = ParseWhole<double>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::optional<std::int64_t> AsInteger(double number) {
  if (!(std::abs(number) < 0x1p63) || number != std::trunc(number)) return std::nullopt;
  return static_cast<std::int64_t>(number);
}

std::optional<std::int64_t> ParseInteger(std::string_view text) {
  if (const auto exact = ParseWhole<std::int64_t>(text)) return exact;
  const auto number = ParseNumber(text);
  return number ? AsInteger(*number) : std::nullopt;
}

std::optional<bool> ParseBoolean(std::string_view text) {
  constexpr auto kNoThenYes =
      std::to_array<std::string_view>({"0", "1", "false", "true", "off", "on", "no", "yes"});
  const auto index = ParseWord<std::size_t>(text, kNoThenYes);
  return index ? std::optional(*index % 2 == 1) : std::nullopt;
}

std::string ListWords(std::span<const std::string_view> words) {
  std::string out;
  for (std::size_t index = 0; index < words.size(); ++index) {
    if (index > 0) out += index + 1 == words.size() ? " or " : ", ";
    out += words[index];
  }
  return out;
}

bool IsPlainText(std::string_view bytes) {
  while (!bytes.empty()) {
    if (TakeCharacter(bytes).value_or(0) == 0) return false;
  }
  return true;
}

std::string Printable(std::string_view bytes) { return TakePrintable(bytes, std::string::npos); }

std::string Quote(std::string_view bytes) {
  constexpr std::size_t kShownBytes = 128;
  const std::string shown = TakePrintable(bytes, kShownBytes);
  return Concat("'", shown, bytes.empty() ? "'" : "...'");
}

}  // namespace lockgraph
