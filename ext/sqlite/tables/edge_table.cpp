#include "sqlite/tables/edge_table.h"

#include "sqlite/connection/values.h"
#include "store/database.h"

namespace lockgraph::sqlite {
namespace {

// A view may itself call lock_cycles, even on its own name.
constexpr int kMostNestedEdgeReads = 8;

store::Statement SelectAll(sqlite3* db, std::string_view name) {
  const auto select = [&](const std::string& source) {
    return store::Statement(db, "SELECT * FROM " + source, Concat("cannot read ", Quote(name)));
  };
  // The exact name first, then what a person may have meant by it.
  std::vector<std::string> sources = {store::QuoteIdentifier(name),
                                      store::QuoteIdentifier(Trim(name))};
  if (const std::size_t dot = name.find('.'); dot != std::string_view::npos) {
    sources.push_back(Concat(store::QuoteIdentifier(Trim(name.substr(0, dot))), ".",
                             store::QuoteIdentifier(Trim(name.substr(dot + 1)))));
  }
  std::string reason;
  for (const std::string& source : sources) {
    try {
      return select(source);
    } catch (const Error&) {
      if (sqlite3_errcode(db) != SQLITE_ERROR) throw;
      if (reason.empty()) reason = Printable(sqlite3_errmsg(db));
    }
  }
  Fail(Cause::kInvalid, "lock_cycles cannot read ", Quote(name), ": ", reason);
}

void CopyHeader(const store::Statement& rows, dumps::Row& row) {
  for (int column = 0; column < sqlite3_column_count(rows.get()); ++column) {
    const char* name = sqlite3_column_name(rows.get(), column);
    if (name == nullptr) throw std::bad_alloc();
    row.cells.emplace_back(name);
  }
}

// 7, 7.0 and '7' are one node.
void CopyRow(const store::Statement& rows, dumps::Row& row) {
  for (int column = 0; column < sqlite3_column_count(rows.get()); ++column) {
    const int type = sqlite3_column_type(rows.get(), column);
    std::optional<std::int64_t> number;
    if (type == SQLITE_INTEGER) number = rows.Integer(column);
    if (type == SQLITE_FLOAT) number = AsInteger(sqlite3_column_double(rows.get(), column));
    row.cells.push_back(number ? Concat(*number) : std::string(rows.Bytes(column)));
    row.is_number.push_back(number.has_value());
  }
}

}  // namespace

dumps::Dump ReadEdgeTable(Connection& connection, std::string_view name,
                          const dumps::Choice& choice) {
  if (name.find('\0') != std::string_view::npos) {
    Fail(Cause::kInvalid, "lock_cycles cannot read ", Quote(name), ": no table's name has a NUL");
  }
  if (connection.edge_reads == kMostNestedEdgeReads) {
    Fail(Cause::kInvalid, "lock_cycles cannot read ", Quote(name),
         ": it reads from lock_cycles in turn");
  }
  struct Nesting {
    int& depth;
    ~Nesting() { --depth; }
  } nesting{++connection.edge_reads};
  store::Statement rows = SelectAll(connection.db(), name);
  if (sqlite3_column_count(rows.get()) < 2) {
    Fail(Cause::kInvalid, Quote(name), " has one column, and lock_cycles needs two: waiter and ",
         "blocker; after .import, check the separator, and --skip any title");
  }
  bool at_header = true;
  const auto next_row = [&](dumps::Row& row) {
    row = {};
    if (std::exchange(at_header, false)) {
      CopyHeader(rows, row);
    } else if (rows.Step()) {
      CopyRow(rows, row);
    }
    return !row.cells.empty();
  };
  return dumps::ReadDump(next_row, choice);
}

}  // namespace lockgraph::sqlite
