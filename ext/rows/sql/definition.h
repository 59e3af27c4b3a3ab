#pragma once

// What the schema says about one table.
//
// A row has a *slot* for each column, then one for a rowid that no column stands for, then one for
// each term of a unique index that is partial or on an expression.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rows/sql/dependents.h"
#include "rows/sql/row.h"

namespace lockgraph::rows {

enum class Affinity : std::uint8_t { kBlob, kText, kNumeric, kInteger, kReal };
constexpr bool IsNumeric(Affinity affinity) { return affinity >= Affinity::kNumeric; }

std::string_view Word(Collation collation);
std::optional<Collation> ParseCollation(std::string_view name);

// A bit for each slot. The last stands for all further ones, as in SQLite's `colUsed`.
using SlotSet = std::uint64_t;
constexpr SlotSet kAllSlots = ~SlotSet{0};
constexpr SlotSet SlotBit(std::size_t slot) { return SlotSet{1} << (slot < 63 ? slot : 63); }

struct Column {
  std::string name;
  std::string type;
  Affinity affinity = Affinity::kBlob;
  Collation collation = Collation::kBinary;
  bool not_null = false;
  bool has_default = false;
  bool is_generated = false;

  bool operator==(const Column&) const = default;
};

struct KeyPart {
  std::size_t slot = 0;
  Collation collation = Collation::kBinary;
  bool descending = false;

  auto operator<=>(const KeyPart&) const = default;  // NOLINT(modernize-use-nullptr)
};
using KeyParts = std::span<const KeyPart>;

int CompareRows(const Row& left, const Row& right, KeyParts parts);
bool HasNull(const Row& row, KeyParts parts);
// The row's values in those parts.
Row KeyOf(const Row& row, KeyParts parts);

struct Index {
  std::string name;
  std::vector<KeyPart> parts;
  // The parts, and then those that tell rows with equal values apart.
  std::vector<KeyPart> order;
  // For each part, its SQL and its word in lock names.
  std::vector<std::string> terms;
  std::vector<std::string> labels;
  // Of a partial index.
  std::string where;
  bool is_unique = false;
  bool is_primary = false;
  bool has_expression = false;
  // Its place among the checks of uniqueness, which decides the error that a clash gives.
  std::int64_t rank = 0;

  // Only such an index serves a statement's search.
  [[nodiscard]] bool IsPlain() const { return where.empty() && !has_expression; }
};

struct ForeignKey {
  enum class Action : std::uint8_t { kNone, kRestrict, kSetNull, kSetDefault, kCascade };

  std::string child;
  std::string parent;
  std::vector<std::string> child_columns;
  // Empty for the parent's primary key.
  std::vector<std::string> parent_columns;
  Action on_update = Action::kNone;
  Action on_delete = Action::kNone;
  bool is_deferred = false;
};

enum class Operation : std::uint8_t { kInsert, kUpdate, kDelete };

struct Trigger {
  std::string name;
  Operation operation = Operation::kInsert;
  // Those of UPDATE OF.
  std::vector<std::string> columns;
};
Trigger ParseTrigger(std::string name, std::string_view sql);

// What it takes to write a table's rows. A prepared transaction stores it.
struct Layout {
  std::string table;
  // The SQL for each slot of a row. Empty for one that SQLite computes.
  std::vector<std::string> slots;
  std::vector<KeyPart> identity;
};

struct Definition {
  std::string name;
  std::string sql;
  // All the SQL that it was made from, so that a change can be told.
  std::string source;
  std::vector<Column> columns;
  // The SQL for each slot.
  std::vector<std::string> slots;
  // Absent in a WITHOUT ROWID table.
  std::optional<std::size_t> rowid;
  // The first identifies a row in the file: the rowid, or else the primary key.
  std::vector<Index> indexes;
  // The one that names a row's lock: the declared primary key, or else the first.
  std::size_t primary = 0;
  // In the order in which SQLite runs their actions.
  std::vector<ForeignKey> to_parents;
  std::vector<ForeignKey> from_children;
  std::vector<Trigger> triggers;
  // The stored views and other tables' triggers that use it.
  std::vector<Dependent> dependents;
  Layout layout;
  bool is_strict = false;
  bool has_autoincrement = false;
  bool has_check = false;
  // Other than ON CONFLICT ABORT.
  bool has_conflict_clause = false;

  [[nodiscard]] const Index& identity() const { return indexes.front(); }
  // The slots that an INSERT can fill: the columns and the rowid.
  [[nodiscard]] std::size_t Width() const { return columns.size() + (rowid == columns.size()); }
  [[nodiscard]] bool IsGenerated(std::size_t slot) const {
    return slot < columns.size() && columns[slot].is_generated;
  }
  [[nodiscard]] Affinity AffinityOf(std::size_t slot) const {
    return slot < columns.size() ? columns[slot].affinity : Affinity::kInteger;
  }
  [[nodiscard]] Collation CollationOf(std::size_t slot) const {
    return slot < columns.size() ? columns[slot].collation : Collation::kBinary;
  }
  [[nodiscard]] std::optional<std::size_t> FindColumn(std::string_view column) const;
  // The select list for a row, with NULL in the other slots.
  [[nodiscard]] std::string SelectList(SlotSet wanted = kAllSlots) const;
};

// Raises `invalid` for what cannot be row-locked. The caller keeps a read transaction open.
Definition ReadDefinition(sqlite3* db, const std::string& schema, const std::string& table);

}  // namespace lockgraph::rows
