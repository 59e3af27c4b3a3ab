#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_set>

#include "space/snapshot.h"

namespace lockgraph::cli {

// Such as `450 ms`, `12.5 s` or `3 h 20 min`.
std::string DescribeDuration(std::int64_t duration_us);
// `'name'`, with its site unless that is `local`.
std::string DescribeName(std::string_view name, std::string_view site);
// SQL of several lines, on one.
std::string Squeeze(std::string_view statement);
// Its name, then its process, label and any unusual state.
std::string DescribeTxn(const space::TxnRow& txn);

struct Trees {
  std::string text;
  // The transactions that the text names.
  std::unordered_set<TxnId> txns;
};

// Who blocks whom, as a tree under each root blocker and each cycle. The snapshot has its queues
// and its transactions. A queue is listed once for each mode held, so the text grows with the
// requests and not with the edges.
Trees BlockingTrees(const space::Snapshot& snapshot, std::int64_t now_us);

}  // namespace lockgraph::cli
