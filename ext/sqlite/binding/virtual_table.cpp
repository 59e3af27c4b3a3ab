#include "sqlite/binding/virtual_table.h"

#include "sqlite/binding/stored_calls.h"
#include "store/database.h"

namespace lockgraph::sqlite {
namespace {

class StoredRows : public Rows {
 public:
  explicit StoredRows(std::vector<std::vector<Cell>> rows) : rows_(std::move(rows)) {}
  bool Next() override { return ++seen_ <= rows_.size(); }
  [[nodiscard]] Cell Get(int column) const override {
    const std::vector<Cell>& row = rows_[seen_ - 1];
    const auto index = static_cast<std::size_t>(column);
    return index < row.size() ? row[index] : Cell();
  }

 private:
  std::vector<std::vector<Cell>> rows_;
  std::size_t seen_ = 0;
};

struct TableBinding {
  std::shared_ptr<Connection> connection;
  const Table& table;
};

struct OpenTable : sqlite3_vtab {
  TableBinding binding;
};

struct Cursor : sqlite3_vtab_cursor {
  std::shared_ptr<Reading> reading;
  // Null at the end.
  std::unique_ptr<Rows> rows;
  std::int64_t row_number = 0;
};

const TableBinding& BindingOf(sqlite3_vtab* table) {
  return static_cast<OpenTable*>(table)->binding;
}

int ConnectTable(sqlite3* db, void* data, int /*count*/, const char* const* /*arguments*/,
                 sqlite3_vtab** out, char** message) {
  const auto& binding = *static_cast<const TableBinding*>(data);
  return Guarded(*message, [&] {
    const std::string schema = Concat("CREATE TABLE x(", binding.table.columns, ")");
    if (sqlite3_declare_vtab(db, schema.c_str()) != SQLITE_OK)
      store::FailSql(db, binding.table.name);
    // Reading changes nothing. A write is checked when it comes.
    sqlite3_vtab_config(db, SQLITE_VTAB_INNOCUOUS);
    *out = new OpenTable{{}, binding};
  });
}

constexpr double kFullScanCost = 100'000;
constexpr double kKeyedScanCost = 10;

// The plan's number has a bit for each argument that is given.
int PlanArguments(const Table& table, sqlite3_index_info* plan) {
  int given = 0;
  plan->idxNum = 0;
  for (std::size_t argument = 0; argument < table.keys.size(); ++argument) {
    bool not_ready = false;
    for (int index = 0; index < plan->nConstraint && table.keys[argument] != kNoColumn; ++index) {
      const auto& constraint = plan->aConstraint[index];
      if (constraint.iColumn != table.keys[argument] || constraint.op != SQLITE_INDEX_CONSTRAINT_EQ)
        continue;
      not_ready = constraint.usable == 0;
      if (not_ready) continue;
      plan->aConstraintUsage[index] = {++given, 1};
      plan->idxNum |= 1 << argument;
      plan->estimatedCost = kKeyedScanCost;
      plan->estimatedRows = 2;
      break;
    }
    if (not_ready) return SQLITE_CONSTRAINT;
  }
  return SQLITE_OK;
}

int PlanScan(sqlite3_vtab* open, sqlite3_index_info* plan) {
  const Table& table = BindingOf(open).table;
  plan->idxNum = kNoColumn;
  plan->estimatedCost = kFullScanCost;
  if (table.takes_arguments) return PlanArguments(table, plan);
  for (const int key : table.keys) {
    for (int index = 0; index < plan->nConstraint && key != kNoColumn; ++index) {
      const auto& constraint = plan->aConstraint[index];
      if (constraint.iColumn != key || constraint.op != SQLITE_INDEX_CONSTRAINT_EQ) continue;
      if (constraint.usable == 0 || !SameWord(sqlite3_vtab_collation(plan, index), "binary"))
        continue;
      plan->aConstraintUsage[index] = {1, 0};
      plan->idxNum = key;
      plan->estimatedCost = kKeyedScanCost;
      plan->estimatedRows = 2;
      return SQLITE_OK;
    }
  }
  return SQLITE_OK;
}

int OpenCursor(sqlite3_vtab* open, sqlite3_vtab_cursor** out) {
  return Guarded(open->zErrMsg, [&] {
    const TableBinding& binding = BindingOf(open);
    auto reading = Reading::Current(*binding.connection);
    reading->Expect(binding.table.parts);
    *out = new Cursor{{}, std::move(reading)};
  });
}

int NextRow(sqlite3_vtab_cursor* base) {
  auto& cursor = *static_cast<Cursor*>(base);
  return Guarded(cursor.pVtab->zErrMsg, [&] {
    ++cursor.row_number;
    if (cursor.rows && !cursor.rows->Next()) cursor.rows.reset();
  });
}

int StartScan(sqlite3_vtab_cursor* base, int plan, const char* /*text*/, int /*count*/,
              sqlite3_value** arguments) {
  auto& cursor = *static_cast<Cursor*>(base);
  const TableBinding& binding = BindingOf(cursor.pVtab);
  const int status = Guarded(cursor.pVtab->zErrMsg, [&] {
    cursor.rows.reset();
    cursor.row_number = 0;
    Digits digits;
    Scan scan = {*binding.connection, *cursor.reading};
    if (binding.table.takes_arguments) {
      for (std::size_t index = 0; index < scan.arguments.size(); ++index) {
        if ((plan >> index & 1) != 0) scan.arguments[index] = BytesOf(*arguments++, digits);
      }
    } else if (plan != kNoColumn) {
      const auto key = BytesOf(arguments[0], digits);
      // A NULL key matches nothing.
      if (!key) return;
      scan.key_column = plan;
      scan.key = *key;
    }
    cursor.rows = binding.table.read(scan);
  });
  return status == SQLITE_OK ? NextRow(base) : status;
}

int ReadColumn(sqlite3_vtab_cursor* base, sqlite3_context* context, int column) {
  if (sqlite3_vtab_nochange(context) != 0) return SQLITE_OK;
  auto& cursor = *static_cast<Cursor*>(base);
  return Guarded(cursor.pVtab->zErrMsg, [&] { ReturnCell(context, cursor.rows->Get(column)); });
}

constexpr sqlite3_module kReadOnlyModule = {
    .xConnect = ConnectTable,
    .xBestIndex = PlanScan,
    .xDisconnect =
        [](sqlite3_vtab* open) {
          delete static_cast<OpenTable*>(open);
          return SQLITE_OK;
        },
    .xOpen = OpenCursor,
    .xClose =
        [](sqlite3_vtab_cursor* cursor) {
          delete static_cast<Cursor*>(cursor);
          return SQLITE_OK;
        },
    .xFilter = StartScan,
    .xNext = NextRow,
    .xEof = [](sqlite3_vtab_cursor* cursor) { return static_cast<Cursor*>(cursor)->rows ? 0 : 1; },
    .xColumn = ReadColumn,
    .xRowid =
        [](sqlite3_vtab_cursor* cursor, sqlite3_int64* rowid) {
          const auto& open = *static_cast<Cursor*>(cursor);
          *rowid = open.rows->Identity().value_or(open.row_number);
          return SQLITE_OK;
        },
};

constexpr sqlite3_module kWritableModule = [] {
  sqlite3_module module = kReadOnlyModule;
  module.xUpdate = [](sqlite3_vtab* open, int count, sqlite3_value** values, sqlite3_int64*) {
    const TableBinding& binding = BindingOf(open);
    return Guarded(open->zErrMsg, [&] {
      CheckUpdateIsTrusted(binding.connection->db(), binding.table.name);
      binding.table.update(*binding.connection, {values, static_cast<std::size_t>(count)});
    });
  };
  return module;
}();

}  // namespace

std::unique_ptr<Rows> RowsOf(std::vector<std::vector<Cell>> rows) {
  return std::make_unique<StoredRows>(std::move(rows));
}

void RegisterTables(const std::shared_ptr<Connection>& connection, std::span<const Table> tables) {
  for (const Table& table : tables) {
    if (sqlite3_create_module_v2(connection->db(), table.name,
                                 table.update != nullptr ? &kWritableModule : &kReadOnlyModule,
                                 new TableBinding{connection, table}, [](void* binding) {
                                   delete static_cast<TableBinding*>(binding);
                                 }) != SQLITE_OK) {
      store::FailSql(connection->db(), Concat("cannot register ", table.name));
    }
  }
}

}  // namespace lockgraph::sqlite
