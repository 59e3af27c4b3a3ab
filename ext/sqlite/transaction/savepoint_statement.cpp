#include "sqlite/transaction/savepoint_statement.h"

#include <array>

#include "core/sql_tokens.h"
#include "core/text.h"

namespace lockgraph::sqlite {

SavepointStatement ReadSavepointStatement(std::string_view sql) {
  using Verb = SavepointStatement::Verb;
  static constexpr auto kVerbWords =
      std::to_array<std::string_view>({"", "savepoint", "release", "rollback", "pragma"});
  std::string_view first = TakeSqlToken(sql);
  while (first == ";") first = TakeSqlToken(sql);
  const Verb verb = ParseWord<Verb>(first, kVerbWords).value_or(Verb::kOther);
  if (verb == Verb::kOther) return {};
  const SqlTokens rest(sql);
  if (verb == Verb::kDeferForeignKeys) {
    return {rest.Mentions({0, rest.size()}, "defer_foreign_keys") ? verb : Verb::kOther};
  }
  // However it is worded, the name comes last.
  return {verb, rest.Name(rest.Find(0, {";"}) - 1)};
}

}  // namespace lockgraph::sqlite
