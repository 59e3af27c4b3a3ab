#include "rows/tables/staged.h"

#include <algorithm>

namespace lockgraph::rows {

int StagedRows::Order::To(const Change* change, const KeyValues& values) const {
  for (std::size_t at = 0; at < values.size(); ++at) {
    const int order = Compare(change->after[parts[at].slot], values[at], parts[at].collation);
    if (order != 0) return parts[at].descending ? -order : order;
  }
  return 0;
}

StagedRows::StagedRows(const Definition& definition)
    : rows_(Order{definition.identity().order}), replaced_(Identity{definition.identity().order}) {}

void StagedRows::Add(Change& change) {
  change.earlier_sequence = sequence_;
  sequence_ = change.sequence = std::max(change.sequence, sequence_);
  if (change.before) {
    change.earlier = Find(change.before);
    replaced_.insert(&change.before);
  }
  Swap(change.earlier, change.after ? &change : nullptr);
}

void StagedRows::Remove(const Change& change) {
  sequence_ = change.earlier_sequence;
  // Equal rows are in the order in which they were added.
  if (change.before) replaced_.erase(std::prev(replaced_.upper_bound(&change.before)));
  Swap(change.after ? &change : nullptr, change.earlier);
}

void StagedRows::Swap(const Change* leaving, const Change* coming) {
  const auto swap_in = [&](Live& live) {
    if (leaving != nullptr) live.erase(leaving);
    if (coming != nullptr) live.insert(live.end(), coming);
  };
  swap_in(rows_);
  for (auto& [order, live] : by_order_) swap_in(live);
}

void StagedRows::Clear() {
  rows_.clear();
  by_order_.clear();
  replaced_.clear();
  sequence_ = 0;
}

const StagedRows::Live& StagedRows::By(KeyParts order) {
  if (rows_.empty() || std::ranges::equal(order, rows_.key_comp().parts)) return rows_;
  for (const Ordered& built : by_order_) {
    if (std::ranges::equal(order, built.order)) return built.live;
  }
  Ordered made = {{order.begin(), order.end()}};
  made.live = Live(rows_.begin(), rows_.end(), Order{made.order});
  return by_order_.emplace_back(std::move(made)).live;
}

const Change* StagedRows::Find(const Row& row) const {
  const auto found = rows_.find(row);
  return found != rows_.end() ? *found : nullptr;
}

bool StagedRows::Hides(const Row& stored) const {
  return replaced_.contains(&stored) || rows_.contains(stored);
}

}  // namespace lockgraph::rows
