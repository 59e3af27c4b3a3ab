#include "sqlite/transaction/savepoint_statement.h"

#include <algorithm>
#include <array>
#include <optional>

#include "core/text.h"

namespace lockgraph::sqlite {
namespace {

bool IsLetterOfName(char letter) {
  const auto byte = static_cast<unsigned char>(letter);
  return byte >= 0x80 || (byte >= '0' && byte <= '9') ||
         ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') || byte == '_' || byte == '$';
}

void SkipPast(std::string_view& sql, std::string_view end, std::size_t from) {
  const std::size_t found = sql.find(end, from);
  sql.remove_prefix(found == std::string_view::npos ? sql.size() : found + end.size());
}

std::string TakeQuoted(std::string_view& sql) {
  const char quote = sql.front() == '[' ? ']' : sql.front();
  std::string name;
  for (sql.remove_prefix(1); !sql.empty(); sql.remove_prefix(1)) {
    if (sql.front() == quote) {
      sql.remove_prefix(1);
      if (quote == ']' || !sql.starts_with(quote)) break;
    }
    name += sql.front();
  }
  return name;
}

// The next keyword or name. Punctuation is passed over.
std::optional<std::string> TakeWord(std::string_view& sql) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  while (!sql.empty()) {
    if (sql.starts_with("--")) {
      SkipPast(sql, "\n", 2);
    } else if (sql.starts_with("/*")) {
      SkipPast(sql, "*/", 2);
    } else if (sql.starts_with(kByteOrderMark)) {
      sql.remove_prefix(kByteOrderMark.size());
    } else if (std::string_view("'\"`[").find(sql.front()) != std::string_view::npos) {
      return TakeQuoted(sql);
    } else if (IsLetterOfName(sql.front())) {
      std::string word(sql.begin(), std::ranges::find_if_not(sql, IsLetterOfName));
      sql.remove_prefix(word.size());
      return word;
    } else {
      sql.remove_prefix(1);
    }
  }
  return std::nullopt;
}

}  // namespace

SavepointStatement ReadSavepointStatement(std::string_view sql) {
  using Verb = SavepointStatement::Verb;
  static constexpr auto kVerbWords =
      std::to_array<std::string_view>({"", "savepoint", "release", "rollback", "pragma"});
  SavepointStatement statement = {
      ParseWord<Verb>(TakeWord(sql).value_or(""), kVerbWords).value_or(Verb::kOther)};
  if (statement.verb == Verb::kOther) return statement;
  // However it is worded, the name comes last.
  while (auto word = TakeWord(sql)) {
    if (statement.verb == Verb::kDeferForeignKeys && SameWord(*word, "defer_foreign_keys")) {
      return statement;
    }
    statement.name = std::move(*word);
  }
  return statement.verb == Verb::kDeferForeignKeys ? SavepointStatement() : statement;
}

}  // namespace lockgraph::sqlite
