#include "rows/module/plan.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/sql_tokens.h"

namespace lockgraph::rows {
namespace {

using Bound = Access::Bound;

constexpr double kRowsOfTable = 1e6;
// Of the rows, the share that a first equality leaves, a later one, and a bound.
constexpr double kShareOfFirstValue = 1e-5;
constexpr double kShareOfLaterValue = 0.5;
constexpr double kShareOfBound = 0.25;
// A search that locks the table keeps others waiting.
constexpr double kCostOfTableLock = 4;

struct Candidate {
  Access access;
  // The constraint for each value of the key.
  std::vector<int> constraints;
  int list = -1;
  bool is_unique = false;
  bool is_sorted = false;
  double rows = kRowsOfTable;
  double cost = 0;
};

class Planner {
 public:
  Planner(const Definition& table, sqlite3_index_info& info) : table_(table), info_(info) {}

  [[nodiscard]] Candidate Consider(const Index& index) const {
    Candidate made = {{index.order}};
    Access& access = made.access;
    made.is_unique = index.is_unique;
    for (const KeyPart& part : index.parts) {
      const int found = Find(part, {SQLITE_INDEX_CONSTRAINT_EQ, SQLITE_INDEX_CONSTRAINT_IS});
      if (found < 0) break;
      // SQLite would compare the values of a list without the list's own affinity.
      const bool is_numeric = IsNumeric(table_.AffinityOf(part.slot));
      if (!is_numeric && sqlite3_vtab_in(&info_, found, -1) != 0) {
        if (made.list >= 0) break;
        made.list = static_cast<int>(access.equal);
      }
      made.is_unique &= is_numeric && info_.aConstraint[found].op == SQLITE_INDEX_CONSTRAINT_EQ;
      made.rows *= access.equal++ == 0 ? kShareOfFirstValue : kShareOfLaterValue;
      made.constraints.push_back(found);
    }
    const bool is_whole = access.equal == index.parts.size();
    made.is_unique &= is_whole;
    if (is_whole && index.is_unique) made.rows = 1;
    if (!is_whole) {
      access.lower = AddBound(made, SQLITE_INDEX_CONSTRAINT_GT, SQLITE_INDEX_CONSTRAINT_GE);
      access.upper = AddBound(made, SQLITE_INDEX_CONSTRAINT_LT, SQLITE_INDEX_CONSTRAINT_LE);
    }
    made.is_sorted = made.list < 0 && Sort(access);
    made.cost = made.rows * (access.equal == 0 ? kCostOfTableLock : 1) *
                (made.is_sorted || info_.nOrderBy == 0 ? 1 : 2) *
                (&index == &table_.indexes[access.equal == 0 ? 0 : table_.primary] ? 1 : 1.1);
    return made;
  }

 private:
  [[nodiscard]] std::size_t SlotOf(int column) const {
    return column < 0 ? table_.rowid.value_or(SIZE_MAX) : static_cast<std::size_t>(column);
  }
  // The hidden columns come where a rowid's slot may be.
  [[nodiscard]] bool Is(int column, const KeyPart& part) const {
    return column < std::ssize(table_.columns) && SlotOf(column) == part.slot;
  }

  [[nodiscard]] int Find(const KeyPart& part, std::initializer_list<int> operators) const {
    for (int at = 0; at < info_.nConstraint; ++at) {
      const auto& constraint = info_.aConstraint[at];
      if (constraint.usable != 0 && std::ranges::count(operators, constraint.op) != 0 &&
          Is(constraint.iColumn, part) &&
          SameName(sqlite3_vtab_collation(&info_, at), Word(part.collation))) {
        return at;
      }
    }
    return -1;
  }

  Bound AddBound(Candidate& made, int open, int closed) const {
    const int found = Find(made.access.order[made.access.equal], {open, closed});
    if (found < 0) return Bound::kNone;
    made.constraints.push_back(found);
    made.rows *= kShareOfBound;
    return info_.aConstraint[found].op == open ? Bound::kOpen : Bound::kClosed;
  }

  // Whether the order, or its reverse, is that of ORDER BY. It is left as the one that is.
  bool Sort(Access& access) const {
    const auto rest = std::span(access.order).subspan(access.equal);
    if (info_.nOrderBy == 0 || info_.nOrderBy > std::ssize(rest)) return false;
    const bool reverses = (info_.aOrderBy[0].desc != 0) != rest[0].descending;
    for (int at = 0; at < info_.nOrderBy; ++at) {
      const KeyPart& part = rest[static_cast<std::size_t>(at)];
      if (!Is(info_.aOrderBy[at].iColumn, part) ||
          part.collation != table_.CollationOf(part.slot) ||
          (info_.aOrderBy[at].desc != 0) != (part.descending != reverses)) {
        return false;
      }
    }
    for (KeyPart& part : rest) part.descending ^= reverses;
    return true;
  }

  const Definition& table_;
  sqlite3_index_info& info_;
};

// Numbers cost nothing to read, and a row that is read whole need not be read again for a write.
SlotSet SlotsToRead(const Definition& table, const Access& access, SlotSet used) {
  for (const KeyPart& part : access.order) used |= SlotBit(part.slot);
  for (const KeyPart& part : table.indexes[table.primary].parts) used |= SlotBit(part.slot);
  SlotSet missing = 0;
  for (std::size_t slot = 0; slot < table.Width(); ++slot) {
    if (!IsNumeric(table.AffinityOf(slot))) missing |= SlotBit(slot) & ~used;
  }
  return ~missing;
}

// The search without some of its values, in the same order as far as ORDER BY can tell.
Search Without(Table& table, const Access& access, const KeyValues& key, std::size_t first) {
  Access wider = access;
  wider.lower = wider.upper = Bound::kNone;
  wider.equal = std::min(first, access.equal);
  if (access.equal < access.order.size() && first < access.equal) {
    const auto begin = wider.order.begin();
    std::rotate(begin + std::ptrdiff_t(first), begin + std::ptrdiff_t(access.equal),
                wider.order.end());
  }
  KeyValues kept(key.begin(), key.begin() + std::ptrdiff_t(wider.equal));
  return {&table.Intern(std::move(wider)), std::move(kept)};
}

}  // namespace

Plan ChoosePlan(Table& table, const Definition& definition, int flag_column,
                sqlite3_index_info& info) {
  const Planner planner(definition, info);
  Candidate best = planner.Consider(definition.identity());
  for (const Index& index : definition.indexes) {
    if (!index.IsPlain() || &index == &definition.identity()) continue;
    if (Candidate other = planner.Consider(index); other.cost < best.cost) best = std::move(other);
  }
  int arguments = 0;
  for (const int constraint : best.constraints) {
    if (arguments == best.list) sqlite3_vtab_in(&info, constraint, 1);
    info.aConstraintUsage[constraint].argvIndex = ++arguments;
  }
  Plan plan = {.whole = &table.Intern(best.access), .list = best.list, .is_unique = best.is_unique};
  for (int at = 0; at < info.nConstraint && !plan.has_flag; ++at) {
    const auto& constraint = info.aConstraint[at];
    plan.has_flag = constraint.usable != 0 && constraint.iColumn == flag_column &&
                    constraint.op == SQLITE_INDEX_CONSTRAINT_EQ;
    if (plan.has_flag) info.aConstraintUsage[at] = {++arguments, 1};
  }
  best.access.wanted = SlotsToRead(definition, best.access, info.colUsed);
  plan.access = &table.Intern(std::move(best.access));
  info.orderByConsumed = best.is_sorted ? 1 : 0;
  info.estimatedCost = best.cost;
  info.estimatedRows = std::llround(std::max(best.rows, 1.0));
  if (best.is_unique) info.idxFlags = SQLITE_INDEX_SCAN_UNIQUE;
  return plan;
}

// SQLite does not say what affinity the other side of a comparison has. If that is numeric, text in
// the column is compared as the number that it looks like, which no index of the column can serve.
void Searches::Make(Table& table, const Access& access, int list,
                    std::span<sqlite3_value*> arguments, Doubts& doubts) {
  searches_.clear();
  next_ = 0;
  converter_ = {};
  listed_.clear();
  const auto slot_at = [&](std::size_t at) {
    return access.order[std::min(at, access.equal)].slot;
  };
  std::size_t usable = arguments.size();
  const auto convert = [&](std::size_t at, sqlite3_value* argument) {
    const Affinity affinity = table.definition().AffinityOf(slot_at(at));
    const Value given = Value::Of(argument);
    const bool is_bound = at >= access.equal;
    if (at < usable && !IsNumeric(affinity) &&
        (given.IsNumber() || (is_bound && given.type == SQLITE_TEXT)) && !doubts.HasPlainValues() &&
        (affinity != Affinity::kBlob || is_bound || at != 0 || doubts.HasText(access))) {
      usable = at;
    }
    return converter_.Convert(argument, affinity);
  };
  KeyValues key;
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    key.push_back(std::cmp_equal(at, list) ? Value() : convert(at, arguments[at]));
  }
  const auto listed = static_cast<std::size_t>(list);
  sqlite3_value* value = nullptr;
  int status = list < 0 ? SQLITE_DONE : sqlite3_vtab_in_first(arguments[listed], &value);
  for (; status == SQLITE_OK; status = sqlite3_vtab_in_next(arguments[listed], &value)) {
    const Value converted = convert(listed, value);
    if (!converted.IsNull()) listed_.emplace_back(Values{converted});
  }
  if (status != SQLITE_DONE) throw store::SqlError(status, sqlite3_errstr(status));

  const Search search =
      usable < key.size() ? Without(table, access, key, usable) : Search{&access, key};
  if (list < 0 || usable <= listed) return searches_.push_back(search);
  const auto order = [&](const Row& left, const Row& right) {
    return Compare(left[0], right[0], access.order[listed].collation);
  };
  std::ranges::sort(listed_,
                    [&](const Row& left, const Row& right) { return order(left, right) < 0; });
  for (std::size_t at = 0; at < listed_.size(); ++at) {
    if (at > 0 && order(listed_[at - 1], listed_[at]) == 0) continue;
    searches_.emplace_back(search).key[listed] = listed_[at][0];
  }
}

}  // namespace lockgraph::rows
