#include "sqlite/edge_table.h"

#include <optional>
#include <unordered_map>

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

class EdgeReader {
 public:
  explicit EdgeReader(store::Statement& rows) : rows_(rows) {}

  EdgeTable Read() {
    while (rows_.Step()) {
      const Cell waiter = CellAt(0);
      const Cell blocker = CellAt(1);
      // A dump lists those who wait for nobody, and spreadsheets add empty rows.
      if (waiter == Cell() || blocker == Cell()) continue;
      const std::size_t from = NumberOf(waiter);
      table_.arcs.push_back({from, NumberOf(blocker)});
    }
    return std::move(table_);
  }

 private:
  [[nodiscard]] Cell CellAt(int column) const {
    const int type = sqlite3_column_type(rows_.get(), column);
    if (type == SQLITE_INTEGER) return rows_.Integer(column);
    if (type == SQLITE_FLOAT) {
      if (const auto whole = AsInteger(sqlite3_column_double(rows_.get(), column))) return *whole;
    }
    const std::string_view text = Trim(rows_.Bytes(column));
    return text.empty() ? Cell() : std::string(text);
  }

  // 7 and '7' are one node.
  std::size_t NumberOf(const Cell& node) {
    const auto* integer = std::get_if<std::int64_t>(&node);
    const auto [entry, is_new] = numbers_.try_emplace(
        integer != nullptr ? Concat(*integer) : std::get<std::string>(node), table_.nodes.size());
    if (is_new) table_.nodes.push_back(node);
    return entry->second;
  }

  store::Statement& rows_;
  EdgeTable table_;
  std::unordered_map<std::string, std::size_t> numbers_;
};

}  // namespace

EdgeTable ReadEdgeTable(Connection& connection, std::string_view name) {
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
         "blocker; after .import, check the separator");
  }
  return EdgeReader(rows).Read();
}

}  // namespace lockgraph::sqlite
