#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace lockgraph {

inline void Append(std::string& out, std::string_view part) { out += part; }
inline void Append(std::string& out, std::integral auto part) { out += std::to_string(part); }

// Joins strings and integers.
template <typename... Parts>
std::string Concat(const Parts&... parts) {
  std::string out;
  (Append(out, parts), ...);
  return out;
}

std::string_view Trim(std::string_view text);

// Compares typed text with a keyword, ignoring case and outer spaces, with - and _ alike.
bool SameWord(std::string_view text, std::string_view word);

// The enumerator whose position in `words` matches the typed text.
template <typename Enum>
std::optional<Enum> ParseWord(std::string_view text, std::span<const std::string_view> words) {
  for (std::size_t index = 0; index < words.size(); ++index) {
    if (SameWord(text, words[index])) return static_cast<Enum>(index);
  }
  return std::nullopt;
}

// A number as people type it: with outer spaces or a plus sign. Never infinite or NaN.
std::optional<double> ParseNumber(std::string_view text);
// The same for a whole number, which may be written as 7.0.
std::optional<std::int64_t> ParseInteger(std::string_view text);
std::optional<std::int64_t> AsInteger(double number);
// 1/0, true/false, on/off or yes/no.
std::optional<bool> ParseBoolean(std::string_view text);

// "a, b or c", for messages that say what is allowed.
std::string ListWords(std::span<const std::string_view> words);

// Whether the bytes are UTF-8 with no NUL, so that every driver can return them as text.
bool IsPlainText(std::string_view bytes);

// The bytes as UTF-8 that is safe in a terminal: control characters and stray bytes become \xNN.
std::string Printable(std::string_view bytes);

// A user's text for an error message: printable, in quotes, and cut where it is long.
std::string Quote(std::string_view bytes);

}  // namespace lockgraph
