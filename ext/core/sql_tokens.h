#pragma once

// SQL text that SQLite has already accepted, for the few facts that it offers no other way.

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace lockgraph {

// As SQLite compares names: ASCII letters in either case.
bool SameName(std::string_view left, std::string_view right);
bool HasName(const std::vector<std::string>& names, std::string_view name);
std::string LowerCase(std::string_view name);

// Takes the first token off the text, with the space and comments before it. Empty at the end.
std::string_view TakeSqlToken(std::string_view& sql);

// The text must outlive it. An index past the last token reads as an empty one.
class SqlTokens {
 public:
  struct Range {
    std::size_t begin;
    std::size_t end;
  };

  explicit SqlTokens(std::string_view sql);

  [[nodiscard]] std::size_t size() const { return tokens_.size(); }
  // A keyword or a mark. A quoted name is neither.
  [[nodiscard]] bool Is(std::size_t at, std::string_view word) const;
  [[nodiscard]] bool IsAny(std::size_t at, std::initializer_list<std::string_view> words) const;
  // Without its quotes.
  [[nodiscard]] std::string Name(std::size_t at) const;
  [[nodiscard]] std::string_view Text(Range range) const;

  // The next token, or the one after the closing bracket where this one opens.
  [[nodiscard]] std::size_t Skip(std::size_t at) const;
  // The first of the words from `at` on, not looking inside brackets, or else size().
  [[nodiscard]] std::size_t Find(std::size_t at,
                                 std::initializer_list<std::string_view> words) const;
  // These two look inside brackets too.
  [[nodiscard]] std::size_t Count(std::string_view word) const;
  [[nodiscard]] bool Mentions(Range range, std::string_view name) const;
  // The parts between commas.
  [[nodiscard]] std::vector<Range> Split(Range range) const;
  [[nodiscard]] Range Inside(std::size_t bracket) const { return {bracket + 1, Skip(bracket) - 1}; }

 private:
  std::vector<std::string_view> tokens_;
};

}  // namespace lockgraph
