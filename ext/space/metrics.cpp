#include "space/metrics.h"

#include "lock/graph_latch.h"
#include "lock/reaper.h"
#include "table/list.h"

namespace lockgraph::space {

Metrics ReadMetrics(Session& session) {
  ReapAll(session);
  const table::Header& header = session.header();
  Metrics metrics;
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    const std::int64_t now_ns = os::MonotonicNs();
    for (const Txn& txn : table::AllTxns(latched)) {
      if (&txn == &session.own()) continue;
      ++(txn.kind == TxnKind::kNamed ? metrics.named_transactions : metrics.connections);
      if (txn.two_phase.phase == table::Phase::kInDoubt) ++metrics.in_doubt;
      metrics.waiting += txn.wait_count;
      if (const table::Wait* oldest = table::WaitsOf(session, txn).First()) {
        const std::int64_t waited_us = (now_ns - oldest->since_ns) / os::kMicrosecondNs;
        metrics.oldest_wait_us = std::max(metrics.oldest_wait_us, waited_us);
      }
    }
    metrics.wait_times = header.wait_times;
    table::WithAllPartitions(latched, [&] {
      metrics.totals = TotalsOf(header);
      for (const table::Partition& each : header.partitions) metrics.names += each.resources.size;
    });
    metrics.used_bytes = table::Latched(session, header.pages_latch, [&] {
      return std::int64_t{header.pages_used} * table::kPageBytes;
    });
    metrics.limit_bytes = std::int64_t{header.max_mb} << 20;
  });
  return metrics;
}

}  // namespace lockgraph::space
