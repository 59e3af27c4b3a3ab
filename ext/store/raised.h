#pragma once

#include <string_view>

#include "core/error.h"
#include "store/database.h"

namespace lockgraph::store {

// Raises again what one of the extension's functions raised, and any other error as FailSql() does.
[[noreturn]] inline void FailAsRaised(sqlite3* db, std::string_view doing) {
  const std::string_view message = sqlite3_errmsg(db);
  for (int number = 1; number <= static_cast<int>(Cause::kInterrupted); ++number) {
    const auto cause = static_cast<Cause>(number);
    const std::string start = Error(cause, "").what();
    if (message.starts_with(start)) Fail(cause, message.substr(start.size()));
  }
  FailSql(db, doing);
}

}  // namespace lockgraph::store
