#include "rows/commit/apply.h"

#include "core/error.h"

namespace lockgraph::rows {

void Applier::Apply(const Layout& layout, const Row& before, const Row& after,
                    std::int64_t sequence) {
  if (!before && !after) return RaiseSequence(layout, sequence);
  std::string why;
  try {
    if (Write(layout, before, after)) return;
    why = Concat("it is no longer ", before.Describe());
  } catch (const store::SqlError& error) {
    if ((error.code() & 0xff) != SQLITE_CONSTRAINT) throw;
    why = Printable(error.what());
  }
  Fail(Cause::kConflict, "cannot write row ",
       KeyOf(before ? before : after, layout.identity).Describe(), " of ", Quote(layout.table),
       ", as the table was changed without row locks: ", why);
}

bool Applier::Write(const Layout& layout, const Row& before, const Row& after) {
  const std::size_t width = layout.slots.size();
  SlotSet written = 0;
  for (std::size_t slot = 0; after && slot < width; ++slot) {
    if (layout.slots[slot].empty() || (before && before[slot] == after[slot])) continue;
    written |= SlotBit(slot);
  }
  const unsigned shape = (before ? 1U : 0U) + (after ? 2U : 0U);
  Query write = queries_.Get(route_.db, {&layout, shape, written},
                             [&] { return Sql(layout, bool(before), bool(after), written); });
  for (std::size_t slot = 0; slot < width; ++slot) {
    if (!layout.slots[slot].empty() && (written & SlotBit(slot)) != 0) write.Bind(after[slot]);
  }
  if (before) {
    for (const KeyPart& part : layout.identity) write.Bind(before[part.slot]);
    for (std::size_t slot = 0; slot < width; ++slot) {
      if (!layout.slots[slot].empty()) write.Bind(before[slot]);
    }
  }
  const bool found = write.Step();
  return after && written == 0 ? found : sqlite3_changes(route_.db) == 1;
}

std::string Applier::Sql(const Layout& layout, bool has_before, bool has_after,
                         SlotSet written) const {
  std::string columns;
  std::string marks;
  std::string unchanged;
  for (std::size_t slot = 0; slot < layout.slots.size(); ++slot) {
    const std::string& column = layout.slots[slot];
    if (column.empty()) continue;
    unchanged += Concat(" AND +", column, " IS ? COLLATE BINARY");
    if ((written & SlotBit(slot)) == 0) continue;
    columns += Concat(marks.empty() ? "" : ", ", column);
    marks += marks.empty() ? "?" : ", ?";
  }
  const std::string table = route_.Qualify(layout.table);
  if (!has_before)
    return Concat("INSERT OR ABORT INTO ", table, "(", columns, ") VALUES (", marks, ")");
  std::string where = " WHERE 1";
  for (const KeyPart& part : layout.identity) {
    where += Concat(" AND ", layout.slots[part.slot], " = ? COLLATE ", Word(part.collation));
  }
  where += unchanged;
  if (!has_after) return Concat("DELETE FROM ", table, where);
  if (written == 0) return Concat("SELECT 1 FROM ", table, where);
  return Concat("UPDATE OR ABORT ", table, " SET (", columns, ") = (", marks, ")", where);
}

void Applier::RaiseSequence(const Layout& layout, std::int64_t sequence) {
  const std::string table = route_.Qualify("sqlite_sequence");
  const auto run = [&](const char* head, const char* tail) {
    Query query = queries_.Get(route_.db, {head}, [&] { return Concat(head, table, tail); });
    query.Bind(Value::Text(layout.table)).Bind(Value::Integer(sequence)).Step();
  };
  run("UPDATE ", " SET seq = max(seq, ?2) WHERE name = ?1");
  if (sqlite3_changes(route_.db) == 0) run("INSERT INTO ", " VALUES (?1, ?2)");
}

}  // namespace lockgraph::rows
