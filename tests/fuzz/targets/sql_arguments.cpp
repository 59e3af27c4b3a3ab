// Calls every function that the extension registers, in any order and with any arguments.

#include <array>
#include <bit>
#include <limits>

#include "fuzz/fuzz.h"

namespace lockgraph::fuzz {
namespace {

// Values that mean something, so that calls get past their first check.
constexpr std::array kWords = {"T1",
                               "T2",
                               "T3",
                               "a",
                               "b",
                               "c",
                               "S",
                               "X",
                               "U",
                               "IX",
                               "SIX",
                               "local",
                               "far",
                               "conn:1",
                               "deadlock",
                               "wait-die",
                               "wound-wait",
                               "centralized",
                               "path-pushing",
                               "edge-chasing",
                               "none",
                               "victim",
                               "fewest-locks",
                               "detect",
                               "delivery",
                               "manual",
                               "auto",
                               "confirm",
                               "coordinator",
                               "max_mb",
                               "label",
                               "priority",
                               "timeout_ms",
                               "ttl_ms",
                               "gap_ms",
                               "interlock",
                               "[[1,2]]",
                               ""};
constexpr auto kNumbers = std::to_array<std::int64_t>(
    {0, 1, 2, 3, -1, 32, 33, 1024, INT32_MAX, std::int64_t{1} << 53, INT64_MAX, INT64_MIN});

// All but lock_use_space(), which would make side files beside whatever path it was given.
std::vector<std::string> ListFunctions() {
  host::Connection db(":memory:");
  const host::Statement rows = db.Prepare(R"(
      SELECT DISTINCT name FROM pragma_function_list WHERE name <> 'lock_use_space' AND
      (name GLOB '*lock*' OR name GLOB 'dining_*' OR name GLOB 'switch_*') ORDER BY name)");
  std::vector<std::string> names;
  while (sqlite3_step(rows.get()) == SQLITE_ROW) {
    names.emplace_back(reinterpret_cast<const char*>(sqlite3_column_text(rows.get(), 0)));
  }
  return names;
}

Value DrawValue(Input& input) {
  switch (input.Below(12)) {
    case 0:
      return nullptr;
    case 1:
    case 2:
      return input.OneOf(kNumbers);
    case 3:
      return std::bit_cast<double>(input.Below(UINT64_MAX));
    case 4:
      return std::string(input.Bytes(input.Below(24)));
    case 5:
      return Blob{std::string(input.Bytes(input.Below(8))) +
                  std::string(input.Below(9) * 128, 'x')};
    default:
      return input.OneOf(kWords);
  }
}

void CallAny(host::Connection& db, Input& input) {
  static const std::vector<std::string> functions = ListFunctions();
  std::string sql = "SELECT " + input.OneOf(functions) + "(";
  std::vector<Value> values(input.Below(6));
  for (Value& value : values) {
    value = DrawValue(input);
    sql += &value == values.data() ? "?" : ", ?";
  }
  AttemptOnSoundTable(db, sql + ")", values);
}

// Few random calls would make a queue or a cycle.
void Request(host::Connection& db, Input& input) {
  const std::array<Value, 4> values = {kWords.at(input.Below(3)), kWords.at(3 + input.Below(3)),
                                       kWords.at(6 + input.Below(5)),
                                       kWords.at(11 + input.Below(2))};
  AttemptOnSoundTable(db, "SELECT lock_request(?, ?, ?, ?)", values);
}

bool CallFunctions(Input input) {
  host::Connection db(":memory:");
  db.Text("SELECT lock_begin('T1'), lock_begin('T2'), lock_begin('T3'), lock_add_site('far')");
  while (!input.done()) {
    if (input.Below(4) == 0) {
      Request(db, input);
    } else {
      CallAny(db, input);
    }
  }
  if (db.Number("SELECT json_valid(lock_status()) AND length(lock_dot()) > 0") != 1) {
    throw std::runtime_error("the status is not JSON");
  }
  if (db.Number(R"(SELECT count(*) FROM lock_table AS one JOIN lock_table AS other
                   USING (site, name, state)
                   WHERE state = 'granted' AND one.txn <> other.txn AND one.mode = 'X')") != 0) {
    throw std::runtime_error("two conflicting holders");
  }
  return true;
}

const Target kSqlArguments("sql_arguments", CallFunctions);

}  // namespace
}  // namespace lockgraph::fuzz
