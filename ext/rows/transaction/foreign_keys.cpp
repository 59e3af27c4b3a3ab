#include "rows/transaction/foreign_keys.h"

#include <algorithm>

#include "core/error.h"
#include "core/sql_tokens.h"
#include "rows/sql/affinity.h"
#include "rows/tables/lock_names.h"
#include "rows/tables/scan.h"

namespace lockgraph::rows {
namespace {

Value ConvertFor(const Table& table, Converter& converter, const Value& value, Affinity affinity) {
  if (!MayConvert(value.type, affinity)) return value;
  const Route route = table.file().Latest();
  return converter.Convert(value, affinity, table.file().queries(route), route.db);
}

Affinity ClassOf(Affinity affinity) { return std::min(affinity, Affinity::kNumeric); }

}  // namespace

void FailForeignKey(std::string_view hint) {
  throw store::SqlError(SQLITE_CONSTRAINT_FOREIGNKEY,
                        Concat("FOREIGN KEY constraint failed", hint));
}

Link::Link(Workspace& workspace, Table& table, const ForeignKey& key)
    : key_(&key),
      child_(&workspace.Neighbour(table, key.child)),
      parent_(&workspace.Neighbour(table, key.parent)) {
  for (const Index& index : parent_->definition().indexes) {
    if (Match(index)) return;
  }
  throw store::SqlError(SQLITE_ERROR, Concat("foreign key mismatch - \"", key.child,
                                             "\" referencing \"", key.parent, "\""));
}

bool Link::Match(const Index& index) {
  const Definition& parent = parent_->definition();
  const std::vector<std::string>& named = key_->parent_columns;
  if (!index.is_unique || !index.IsPlain() || index.parts.size() != key_->child_columns.size() ||
      (named.empty() && !index.is_primary)) {
    return false;
  }
  child_parts_.clear();
  for (const KeyPart& part : index.parts) {
    std::size_t at = child_parts_.size();
    if (!named.empty()) {
      // A rowid is a number, whatever collation its column declares.
      if (part.slot != parent.rowid && part.collation != parent.CollationOf(part.slot))
        return false;
      for (at = 0; at < named.size() && parent.FindColumn(named[at]) != part.slot;) ++at;
      if (at == named.size()) return false;
    }
    const auto slot = child_->definition().FindColumn(key_->child_columns[at]);
    if (!slot) return false;
    child_parts_.push_back({*slot, part.collation});
  }
  index_ = &index;
  return true;
}

bool Link::HasParent(const Row& values) const {
  const Definition& parent = parent_->definition();
  Converter converter;
  KeyValues key;
  for (const KeyPart& part : index_->parts) {
    key.push_back(
        ConvertFor(*parent_, converter, values[key.size()], parent.AffinityOf(part.slot)));
  }
  parent_->locks().LockKey(KeyName(parent, *index_, key), Mode::kS);
  return static_cast<bool>(parent_->Find(parent_->LookupBy(*index_), key));
}

bool Link::Refers(const Row& child, const Row& values) const {
  Converter converter;
  bool is_exact = true;
  for (std::size_t at = 0; at < child_parts_.size(); ++at) {
    const auto [slot, collation, descending] = child_parts_[at];
    if (Compare(child[slot], values[at], collation) == 0) continue;
    const auto as_number = [&](const Value& value) {
      return ConvertFor(*child_, converter, value, Affinity::kNumeric);
    };
    if (child[slot].IsNumber() == values[at].IsNumber() ||
        Compare(as_number(child[slot]), as_number(values[at]), collation) != 0) {
      return false;
    }
    is_exact = false;
  }
  // SQLite's checks and its actions disagree about such a row.
  if (!is_exact) {
    Fail(Cause::kInvalid, "a row of ", Quote(key_->child), " refers to the key ", values.Describe(),
         " of ", Quote(key_->parent), " by a value of another type; give both columns one type");
  }
  return true;
}

// By the index that the most of the key's columns lead, or else by a scan.
const Access& Link::AccessToChildren(KeyValues& key, const Row& values) const {
  const Definition& child = child_->definition();
  const Index* best = &child.identity();
  for (const Index& index : child.indexes) {
    KeyValues leading;
    for (const KeyPart& part : index.parts) {
      const auto same = std::ranges::find_if(child_parts_, [&](const KeyPart& ours) {
        return index.IsPlain() && ours.slot == part.slot && ours.collation == part.collation;
      });
      if (same == child_parts_.end()) break;
      const auto at = static_cast<std::size_t>(same - child_parts_.begin());
      if (ClassOf(child.AffinityOf(part.slot)) !=
          ClassOf(parent_->definition().AffinityOf(index_->parts[at].slot))) {
        break;
      }
      leading.push_back(values[at]);
    }
    if (leading.size() <= key.size()) continue;
    key = leading;
    best = &index;
  }
  return child_->Intern({best->order, key.size()});
}

std::vector<Row> Link::FindChildren(const Row& values, Mode mode, std::size_t most) const {
  KeyValues key;
  const Access& access = AccessToChildren(key, values);
  std::vector<Row> children;
  Scan scan(*child_);
  for (scan.Start(access, key, mode); scan.row(); scan.Next()) {
    if (!Refers(scan.row(), values)) continue;
    children.push_back(scan.row());
    if (children.size() == most) break;
  }
  return children;
}

bool Link::AnyOrphan(const Route& route, KeyParts where, const Row& values) const {
  const Definition& child = child_->definition();
  const Definition& parent = parent_->definition();
  const bool by_key = where.data() == child_parts_.data();
  Query orphan = child_->file().queries(route).Get(route.db, {key_, by_key ? 1U : 0U}, [&] {
    std::string sql = Concat("SELECT 1 FROM ", route.Qualify(child.name), " c WHERE 1");
    for (const KeyPart& part : where) {
      sql += Concat(" AND c.", child.slots[part.slot], " = ? COLLATE ", Word(part.collation));
    }
    std::string match;
    for (std::size_t at = 0; at < child_parts_.size(); ++at) {
      const std::string& column = child.slots[child_parts_[at].slot];
      sql += Concat(" AND c.", column, " NOT NULL");
      match += Concat(" AND p.", parent.slots[index_->parts[at].slot], " COLLATE ",
                      Word(child_parts_[at].collation), " = +c.", column);
    }
    return Concat(sql, " AND NOT EXISTS (SELECT 1 FROM ", route.Qualify(parent.name), " p WHERE 1",
                  match, ")");
  });
  return orphan.Bind(values).Step();
}

bool Link::IsOrphan(const Route& route, const Row& child) const {
  const KeyParts identity = child_->definition().identity().parts;
  return AnyOrphan(route, identity, KeyOf(child, identity));
}

bool Link::HasOrphans(const Route& route, const Row& values) const {
  return AnyOrphan(route, child_parts_, values);
}

}  // namespace lockgraph::rows
