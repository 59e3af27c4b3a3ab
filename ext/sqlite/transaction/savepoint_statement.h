#pragma once

// What a statement does to the savepoints. SQLite has no call that lists them.

#include <cstdint>
#include <string>
#include <string_view>

namespace lockgraph::sqlite {

struct SavepointStatement {
  enum class Verb : std::uint8_t { kOther, kSavepoint, kRelease, kRollback, kDeferForeignKeys };

  Verb verb = Verb::kOther;
  // With no quotes.
  std::string name;
};

// The text must be that of one statement that SQLite has accepted.
SavepointStatement ReadSavepointStatement(std::string_view sql);

}  // namespace lockgraph::sqlite
