#include "rows/tables/table.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/sql_tokens.h"

namespace lockgraph::rows {

Table::Table(File& file, std::string name, std::function<void(const LockRequest&)> acquire)
    : file_(file), name_(std::move(name)), locks_(file.host(), std::move(acquire)) {
  try {
    BeginRead(file_.Latest());
  } catch (const store::SqlError& error) {
    if (error.code() != SQLITE_NOTADB) throw;
    Fail(Cause::kInvalid, "row-locked tables read ", Quote(file_.path()),
         " through a connection of their own, which has no key for an encrypted database; ",
         "use lock_config('isolation', 'read-committed') and lock_acquire_xact()");
  }
  is_fresh_ = false;
}

void Table::CheckAttached() const {
  if (file_.IsAttachedAs(file_.schema())) return;
  Fail(Cause::kInvalid, "the database ", Quote(file_.schema()), " of ", Quote(name_),
       " has been detached or replaced; drop the row-locked table, and create it again");
}

void Table::Begin() {
  CheckAttached();
  const std::string_view space = file_.host().SpacePath();
  if (!named_for_ || named_for_->first != space || named_for_->second != site) {
    locks_.Name(Concat(file_.LockName(), ".", LowerCase(name_)), site);
    named_for_.emplace(space, site);
  }
  has_begun_ = true;
  is_fresh_ = false;
}

void Table::End() noexcept {
  locks_.Forget();
  staged_->Clear();
  remembered_.clear();
  top_.reset();
  has_begun_ = is_fresh_ = is_used_ = false;
  // After a rollback, another schema can get the same version.
  if (std::exchange(saw_uncommitted_schema_, false)) schema_version_ = -1;
}

void Table::Refresh() {
  if (!is_fresh_ || !has_begun_) BeginRead(file_.Latest());
}

Query Table::BeginRead(const Route& route) {
  Query reading = file_.BeginRead(route);
  const std::int64_t version = reading[0].integer;
  if (version != schema_version_) {
    Definition stored = ReadDefinition(route.db, std::string(route.schema), name_);
    const bool differs = definition_ && stored.source != definition_->source;
    if (differs && is_used_) {
      Fail(Cause::kConflict, "the schema of ", Quote(name_), " has changed during the ",
           "transaction; roll back and try again");
    }
    if (differs || !definition_) Adopt(std::move(stored));
    schema_version_ = version;
    saw_uncommitted_schema_ = sqlite3_get_autocommit(route.db) == 0 && file_.IsApplication(route);
    if (differs) throw Redefined();
  }
  is_fresh_ = true;
  return reading;
}

void Table::Adopt(Definition definition) {
  auto adopted = std::make_shared<const Definition>(std::move(definition));
  std::vector<const Access*> lookups;
  for (const Index& index : adopted->indexes) {
    Access lookup = {index.order, index.parts.size()};
    for (std::size_t part = 0; !index.IsPlain() && part < index.parts.size(); ++part) {
      lookup.condition += Concat(part == 0 ? "" : " AND ", index.terms[part], " = ? COLLATE ",
                                 Word(index.parts[part].collation));
    }
    if (!index.where.empty()) lookup.condition += Concat(" AND (", index.where, ")");
    lookups.push_back(&Intern(std::move(lookup)));
  }
  file_.FinalizeStatements(true);
  lookups_ = std::move(lookups);
  staged_.emplace(*adopted);
  evaluator_.emplace(*adopted, file_.host().db());
  remembered_ = std::set<Row, ByIdentity>({adopted->identity().parts});
  top_.reset();
  definition_ = std::move(adopted);
}

const Access& Table::LookupBy(const Index& index) const {
  return *lookups_[static_cast<std::size_t>(&index - definition_->indexes.data())];
}

std::string Table::SelectSql(const Route& route, const Access& access) const {
  const auto term = [&](std::size_t part) {
    return Concat(definition_->slots.at(access.order[part].slot), " COLLATE ",
                  Word(access.order[part].collation));
  };
  std::string sql = Concat("SELECT ", definition_->SelectList(access.wanted), " FROM ",
                           route.Qualify(name_), " WHERE ");
  if (!access.condition.empty()) return sql + access.condition;
  sql += "1";
  for (std::size_t part = 0; part < access.equal; ++part)
    sql += Concat(" AND ", term(part), " IS ?");
  for (const auto& [bound, sign] : {std::pair(access.lower, " >"), std::pair(access.upper, " <")}) {
    if (bound == Access::Bound::kNone) continue;
    sql +=
        Concat(" AND ", term(access.equal), sign, bound == Access::Bound::kClosed ? "= ?" : " ?");
  }
  for (std::size_t part = access.equal; part < access.order.size(); ++part) {
    sql += Concat(part == access.equal ? " ORDER BY " : ", ", term(part),
                  access.order[part].descending ? " DESC" : "");
  }
  return sql;
}

Query Table::Select(const Route& route, const Access& access, const KeyValues& key) {
  Query select =
      file_.queries(route).Get(route.db, {&access}, [&] { return SelectSql(route, access); });
  for (const Value& value : key) select.Bind(value);
  return select;
}

Row Table::Find(const Access& unique, const KeyValues& key) {
  const StagedRows::Live& live = staged_->By(unique.order);
  if (const auto found = live.find(key); found != live.end()) return (*found)->after;
  const Route route = file_.Latest();
  // The application's own writes to the stored table would leave a remembered row behind.
  if (!remembered_.empty() && unique.order == definition_->identity().order &&
      !file_.IsApplication(route)) {
    Values probe(definition_->Width());
    for (std::size_t part = 0; part < key.size(); ++part)
      probe[unique.order[part].slot] = key[part];
    if (const auto found = remembered_.find(Row(probe)); found != remembered_.end()) {
      return staged_->Hides(*found) ? Row() : *found;
    }
  }
  const Query reading = BeginRead(route);
  Query select = Select(route, unique, key);
  if (!select.Step()) return {};
  Row stored = select.ReadRow();
  return staged_->Hides(stored) ? Row() : stored;
}

Row Table::FindByIdentity(const Row& row) {
  KeyValues key;
  for (const KeyPart& part : definition_->identity().parts) key.push_back(row[part.slot]);
  return Find(*lookups_.front(), key);
}

void Table::Remember(const Row& stored) {
  if (staged_->Find(stored) == nullptr) remembered_.insert(stored);
}

std::optional<std::int64_t> Table::GreatestStoredRowid(const Route& route) {
  const std::size_t slot = definition_->identity().parts.front().slot;
  const Access& downward = Intern({.order = {{slot, Collation::kBinary, true}},
                                   .upper = Access::Bound::kClosed,
                                   .wanted = SlotBit(slot)});
  Query select = Select(route, downward, {Value::Integer(INT64_MAX)});
  if (!select.Step()) return std::nullopt;
  const std::int64_t stored = select[static_cast<int>(slot)].integer;
  if (!staged_->Hides(select.ReadRow())) return stored;
  // Passing the deleted rows again for each insert would take quadratic time.
  if (!top_ || top_->stored != stored) top_ = {stored, stored};
  select = {};
  for (select = Select(route, downward, {Value::Integer(top_->kept)}); select.Step();) {
    top_->kept = select[static_cast<int>(slot)].integer;
    if (!staged_->Hides(select.ReadRow())) return top_->kept;
  }
  return std::nullopt;
}

std::int64_t Table::NextRowid() {
  const Route route = file_.Latest();
  const Query reading = BeginRead(route);
  std::optional<std::int64_t> greatest = GreatestStoredRowid(route);
  const auto raise = [&](std::int64_t to) { greatest = std::max(greatest.value_or(to), to); };
  if (!staged_->rows().empty()) {
    raise((*staged_->rows().rbegin())->after[definition_->identity().parts.front().slot].integer);
  }
  if (definition_->has_autoincrement) {
    Query sequence = file_.queries(route).Get(route.db, {"sequence"}, [&] {
      return Concat("SELECT CAST(seq AS INTEGER) FROM ", route.Qualify("sqlite_sequence"),
                    " WHERE name = ?");
    });
    if (sequence.Bind(Value::Text(definition_->name)).Step()) raise(sequence[0].integer);
    raise(staged_->sequence());
  }
  if (greatest == INT64_MAX) {
    Fail(Cause::kLimit, Quote(name_), " has used the greatest rowid, so give each new row its key");
  }
  return greatest.value_or(0) + 1;
}

}  // namespace lockgraph::rows
