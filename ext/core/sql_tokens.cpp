#include "core/sql_tokens.h"

#include <algorithm>

namespace lockgraph {
namespace {

constexpr std::string_view kQuotes = "'\"`[";

char Lower(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

bool IsWordLetter(char letter) {
  return (Lower(letter) >= 'a' && Lower(letter) <= 'z') || (letter >= '0' && letter <= '9') ||
         letter == '_' || letter == '$' || (letter & 0x80) != 0;
}

std::size_t After(std::string_view sql, std::string_view mark, std::size_t from) {
  const std::size_t found = sql.find(mark, from);
  return found == std::string_view::npos ? sql.size() : found + mark.size();
}

// How much space or comment the text begins with.
std::size_t GapLength(std::string_view sql) {
  if (sql.starts_with("--")) return After(sql, "\n", 2);
  if (sql.starts_with("/*")) return After(sql, "*/", 2);
  if (sql.starts_with("\xef\xbb\xbf")) return 3;
  return sql[0] == ' ' || (sql[0] >= '\t' && sql[0] <= '\r') ? 1 : 0;
}

std::size_t TokenLength(std::string_view sql) {
  const char first = sql[0];
  if (first == '[') return After(sql, "]", 1);
  std::size_t end = 1;
  if (kQuotes.find(first) != std::string_view::npos) {
    end = After(sql, sql.substr(0, 1), end);
    while (end < sql.size() && sql[end] == first) end = After(sql, sql.substr(0, 1), end + 1);
  } else if (first == '?') {
    end = std::min(sql.find_first_not_of("0123456789", 1), sql.size());
  } else if (IsWordLetter(first) || first == ':' || first == '@') {
    while (end < sql.size() && IsWordLetter(sql[end])) ++end;
  }
  return end;
}

}  // namespace

bool SameName(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, {}, Lower, Lower);
}

bool HasName(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::any_of(names, [&](const std::string& each) { return SameName(each, name); });
}

std::string LowerCase(std::string_view name) {
  std::string lower(name);
  std::ranges::transform(lower, lower.begin(), Lower);
  return lower;
}

std::string_view TakeSqlToken(std::string_view& sql) {
  while (!sql.empty()) {
    const std::size_t gap = GapLength(sql);
    const std::string_view taken = sql.substr(0, gap != 0 ? gap : TokenLength(sql));
    sql.remove_prefix(taken.size());
    if (gap == 0) return taken;
  }
  return {};
}

SqlTokens::SqlTokens(std::string_view sql) {
  for (auto token = TakeSqlToken(sql); !token.empty(); token = TakeSqlToken(sql)) {
    tokens_.push_back(token);
  }
}

bool SqlTokens::Is(std::size_t at, std::string_view word) const {
  return at < size() && SameName(tokens_[at], word);
}

bool SqlTokens::IsAny(std::size_t at, std::initializer_list<std::string_view> words) const {
  return std::ranges::any_of(words, [&](std::string_view word) { return Is(at, word); });
}

std::string SqlTokens::Name(std::size_t at) const {
  if (at >= size()) return "";
  const std::string_view token = tokens_[at];
  if (kQuotes.find(token[0]) == std::string_view::npos) return std::string(token);
  std::string name;
  for (std::size_t index = 1; index + 1 < token.size(); ++index) {
    name += token[index];
    if (token[index] == token[0] && token[0] != '[') ++index;
  }
  return name;
}

std::string_view SqlTokens::Text(Range range) const {
  if (range.begin >= std::min(range.end, size())) return {};
  return {tokens_[range.begin].begin(), tokens_[std::min(range.end, size()) - 1].end()};
}

std::size_t SqlTokens::Skip(std::size_t at) const {
  int depth = 0;
  do {
    depth += Is(at, "(") ? 1 : (Is(at, ")") ? -1 : 0);
  } while (++at < size() && depth > 0);
  return at;
}

std::size_t SqlTokens::Find(std::size_t at, std::initializer_list<std::string_view> words) const {
  while (at < size() && !IsAny(at, words)) at = Skip(at);
  return std::min(at, size());
}

std::size_t SqlTokens::Count(std::string_view word) const {
  return static_cast<std::size_t>(std::ranges::count_if(
      tokens_, [&](std::string_view token) { return SameName(token, word); }));
}

bool SqlTokens::Mentions(Range range, std::string_view name) const {
  for (std::size_t at = range.begin; at < range.end; ++at) {
    if (SameName(Name(at), name)) return true;
  }
  return false;
}

std::vector<SqlTokens::Range> SqlTokens::Split(Range range) const {
  std::vector<Range> parts = {{range.begin, range.end}};
  for (std::size_t at = range.begin; at < range.end; at = Skip(at)) {
    if (!Is(at, ",")) continue;
    parts.back().end = at;
    parts.push_back({at + 1, range.end});
  }
  return parts;
}

}  // namespace lockgraph
