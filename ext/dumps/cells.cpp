#include "dumps/cells.h"

#include <algorithm>
#include <array>

#include "core/error.h"

namespace lockgraph::dumps {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
constexpr std::string_view kNarrowSpace = "\xE2\x80\xAF";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool HasOnly(std::string_view text, std::string_view letters) {
  return !text.empty() && text.find_first_not_of(letters) == std::string_view::npos;
}

std::vector<std::string> Split(std::string_view list, std::string_view separators) {
  std::vector<std::string> members(1);
  bool quoted = false;
  for (const char letter : list) {
    if (letter == '"') {
      quoted = !quoted;
    } else if (!quoted && separators.find(letter) != std::string_view::npos) {
      members.emplace_back();
    } else {
      members.back() += letter;
    }
  }
  for (std::string& member : members) member = IdOf(member);
  std::erase(members, "");
  return members;
}

}  // namespace

std::string_view Strip(std::string_view cell) {
  for (std::size_t size = SIZE_MAX; cell.size() < size;) {
    size = cell.size();
    cell = Trim(cell);
    for (const std::string_view space : {kNoBreakSpace, kNarrowSpace, kByteOrderMark}) {
      if (cell.starts_with(space)) cell.remove_prefix(space.size());
      if (cell.ends_with(space)) cell.remove_suffix(space.size());
    }
  }
  return cell;
}

bool IsRule(std::string_view cell) {
  return HasOnly(Strip(cell), "-=+|: ") && cell.find_first_of("-=") != std::string_view::npos;
}

std::string IdOf(std::string_view cell) {
  constexpr auto kNobody = std::to_array<std::string_view>(
      {"null", "(null)", "[null]", "<null>", "\\n", ".", "n/a", "#n/a"});
  cell = Strip(cell);
  // Nan is somebody.
  if (IsRule(cell) || ParseWord<int>(cell, kNobody) || cell == "NaN" || cell == "nan") return "";
  for (const std::string_view zeros : {".0", ".00", ",00"}) {
    if (!cell.ends_with(zeros)) continue;
    const std::string_view whole = cell.substr(0, cell.size() - zeros.size());
    if (IsInteger(whole) || Ungroup(whole)) return std::string(whole);
  }
  return std::string(cell);
}

bool IsInteger(std::string_view text) {
  return HasOnly(text.substr(text.starts_with('-') ? 1 : 0), kDigits);
}

std::optional<std::string> Ungroup(std::string_view text) {
  constexpr std::size_t kGroup = 3;
  const std::size_t head = text.find_first_not_of(kDigits);
  if (head == 0 || head > kGroup) return std::nullopt;
  for (const std::string_view mark :
       std::initializer_list<std::string_view>{",", ".", " ", "'", kNoBreakSpace, kNarrowSpace}) {
    std::string digits(text.substr(0, head));
    std::string_view rest = text.substr(head);
    while (rest.starts_with(mark) && rest.size() >= mark.size() + kGroup) {
      digits += rest.substr(mark.size(), kGroup);
      rest.remove_prefix(mark.size() + kGroup);
    }
    if (rest.empty() && IsInteger(digits)) return digits;
  }
  return std::nullopt;
}

std::vector<std::string> MembersOf(std::string_view cell) {
  const bool braced = cell.starts_with('{');
  if (braced || cell.starts_with('[')) {
    const std::string_view inside = cell.substr(1);
    if (inside.ends_with(braced ? '}' : ']'))
      return Split(inside.substr(0, inside.size() - 1), ",");
    if (HasOnly(inside, "0123456789, ")) {
      Fail(Cause::kInvalid, "the array ", Quote(cell), " is cut short; export it with quotes, as ",
           "psql --csv does, or with another separator");
    }
  }
  if (HasOnly(cell, "0123456789,; ")) return Split(cell, ",; ");
  return {std::string(cell)};
}

}  // namespace lockgraph::dumps
