#pragma once

// Tables that exist in every connection without being created.

#include <array>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "space/snapshot.h"
#include "sqlite/binding/reading.h"
#include "sqlite/connection/values.h"

namespace lockgraph::sqlite {

class Rows {
 public:
  virtual ~Rows() = default;
  // Moves to the next row, or at first to the first, and says whether there is one.
  virtual bool Next() = 0;
  [[nodiscard]] virtual Cell Get(int column) const = 0;
  // The rowid. A table with keys needs one that is the same in every scan, as SQLite answers an OR
  // with two scans and drops the rowids that it has seen.
  [[nodiscard]] virtual std::optional<std::int64_t> Identity() const { return std::nullopt; }
};

// Columns past the end of a row are NULL.
std::unique_ptr<Rows> RowsOf(std::vector<std::vector<Cell>> rows);

constexpr int kNoColumn = -1;

struct Scan {
  Connection& connection;
  Reading& reading;
  // Where set, only rows with `key` in this column are wanted. SQLite checks them again.
  int key_column = kNoColumn;
  std::string_view key;
  // Of a table that takes them. NULL means the default.
  std::array<std::optional<std::string>, 3> arguments;
};

struct Table {
  const char* name;
  std::string_view columns;
  std::unique_ptr<Rows> (*read)(const Scan&);
  // What it reads through Reading.
  space::Parts parts = 0;
  // The columns on which equality is pushed down, best first.
  std::array<int, 3> keys = {kNoColumn, kNoColumn, kNoColumn};
  // The keys are hidden columns that are the table's arguments, and change what it returns.
  bool takes_arguments = false;
  // Makes it writable. It gets xUpdate's arguments, in which columns that are not set have no
  // value.
  void (*update)(Connection&, std::span<sqlite3_value*>) = nullptr;
};

void RegisterTables(const std::shared_ptr<Connection>& connection, std::span<const Table> tables);

}  // namespace lockgraph::sqlite
