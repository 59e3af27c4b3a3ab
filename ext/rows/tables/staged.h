#pragma once

// A transaction's own changes to one table, in the order of any of its indexes.

#include <list>
#include <set>

#include "rows/sql/definition.h"

namespace lockgraph::rows {

class Table;

// One row's insert, update or delete. With neither row, it only raises the AUTOINCREMENT counter.
struct Change {
  Table* table = nullptr;
  Row before;
  Row after;
  // Its place among the transaction's changes.
  std::size_t number = 0;
  // The change that had staged `before`, if one did.
  const Change* earlier = nullptr;
  // The greatest rowid that the transaction has inserted, up to and with this change.
  std::int64_t sequence = 0;
  std::int64_t earlier_sequence = 0;
  // Whether its foreign keys are checked.
  bool checks_keys = false;
};

// Leading values of an index.
using KeyValues = Values;

class StagedRows {
 public:
  struct Order {
    using is_transparent = void;

    KeyParts parts;

    bool operator()(const Change* left, const Change* right) const {
      return CompareRows(left->after, right->after, parts) < 0;
    }
    bool operator()(const Change* left, const Row& right) const {
      return CompareRows(left->after, right, parts) < 0;
    }
    bool operator()(const Row& left, const Change* right) const {
      return CompareRows(left, right->after, parts) < 0;
    }
    bool operator()(const Change* left, const KeyValues& right) const {
      return To(left, right) < 0;
    }
    bool operator()(const KeyValues& left, const Change* right) const {
      return To(right, left) > 0;
    }
    [[nodiscard]] int To(const Change* change, const KeyValues& values) const;
  };
  // The changes whose `after` is a row of the table now.
  using Live = std::set<const Change*, Order>;

  explicit StagedRows(const Definition& definition);

  // The change must stay where it is until it is removed, and the last added goes first.
  void Add(Change& change);
  void Remove(const Change& change);

  void Clear();

  // Is built at the first call for an order, which must tell all rows apart.
  const Live& By(KeyParts order);
  [[nodiscard]] const Live& rows() const { return rows_; }
  // The change that staged the row with this one's identity, or null.
  [[nodiscard]] const Change* Find(const Row& row) const;
  // Whether a stored row has been changed or deleted.
  [[nodiscard]] bool Hides(const Row& stored) const;
  [[nodiscard]] std::int64_t sequence() const { return sequence_; }

 private:
  struct Identity {
    KeyParts parts;

    bool operator()(const Row* left, const Row* right) const {
      return CompareRows(*left, *right, parts) < 0;
    }
  };
  struct Ordered {
    std::vector<KeyPart> order;
    Live live;
  };
  void Swap(const Change* leaving, const Change* coming);

  Live rows_;
  std::list<Ordered> by_order_;
  std::multiset<const Row*, Identity> replaced_;
  std::int64_t sequence_ = 0;
};

}  // namespace lockgraph::rows
