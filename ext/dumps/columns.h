#pragma once

// Telling a dump's waiter and blocker by the names of its columns.

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace lockgraph::dumps {

// The columns that the user has named. Empty where they are to be found.
struct Choice {
  std::string waiter;
  std::string blocker;
};

struct Columns {
  std::size_t waiter = 0;
  std::size_t blocker = 1;
  // Oracle RAC numbers the sessions of each instance separately.
  std::optional<std::size_t> waiter_instance;
  std::optional<std::size_t> blocker_instance;
  // Sessions and processes are numbered.
  bool of_numbers = false;
  // The threads of a parallel query wait for their own session, and that is no deadlock.
  bool of_sessions = false;
  // SQL Server lists tasks that have no session.
  bool may_lack_waiter = false;
  // MariaDB numbers every read-only transaction 0.
  bool of_innodb_transactions = false;
};

// Nothing where the names do not tell both. Raises `invalid` where they tell of several pairs.
std::optional<Columns> FindColumns(std::span<const std::string> header, const Choice& choice);

// For a header that tells no pair: the first two columns, unless a name speaks against that.
Columns FirstTwoColumns(std::span<const std::string> header);

// Whether the text is a name such as `blocking_pid`, which no transaction would have.
bool IsColumnName(std::string_view text);

// Raises `invalid`, with the columns to choose from.
[[noreturn]] void FailAmbiguous(std::span<const std::string> header, std::string_view why);

}  // namespace lockgraph::dumps
