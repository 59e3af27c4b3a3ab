#include "cluster/searches.h"

#include "core/prevention.h"
#include "deadlock/cross_site.h"
#include "hosts/hosts.h"
#include "lock/graph_latch.h"
#include "table/queues.h"
#include "table/txns.h"

namespace lockgraph::cluster {
namespace {

// Each round may call for more, so a tangle is left to the next sweep.
constexpr std::size_t kMaxSearchesInTick = 1024;
constexpr std::int64_t kIdleSweepEveryNs = 60 * os::kSecondNs;

}  // namespace

HostSet Searches::HostsToTell(const GraphLatched& latched, HostId from, TxnId node) {
  if (node == 0) return from == kThisHost ? hosts::LeasedHosts(latched) : 0;
  const Txn* txn = table::FindTxn(latched, node);
  if (txn == nullptr) return 0;
  HostSet hosts = hosts::IsProxy(*txn) ? HostSet{1} << txn->remote.host : 0;
  ForEachWaitOfNode(latched, *txn, [&](const Request& wait) {
    if (wait.mirror) hosts |= HostSet{1} << table::HomeOf(latched, latched[wait.resource].site);
  });
  return hosts & ~(HostSet{1} << from);
}

void Searches::On(HostId from, const wire::Search& search) {
  if (!IsDetector(search.method)) return;
  if (++begun_this_tick_ > kMaxSearchesInTick) {
    session_.header().cluster.sweep_due = true;
    return;
  }
  const HostSet hosts = UnderGraphLatch(session_, [&](const GraphLatched& latched) -> HostSet {
    return deadlock::SearchAsAgent(latched, search, from == kThisHost)
               ? HostsToTell(latched, from, search.node)
               : 0;
  });
  for (HostId host = 1; host < kMaxHosts; ++host) {
    if ((hosts >> host & 1U) != 0) send_(host, search);
  }
}

void Searches::Tick() {
  begun_this_tick_ = 0;
  pacer_.RunIfDue([&] {
    UnderGraphLatch(session_, [&](const GraphLatched& latched) {
      deadlock::TickAsAgent(latched);
      Sweep(latched);
    });
  });
}

void Searches::Sweep(const GraphLatched& latched) {
  const table::Header& header = latched.header();
  const table::Settings& settings = header.settings;
  if (!hosts::IsTied(latched) || !IsDetector(settings.method) || settings.manual_detect ||
      settings.manual_delivery) {
    return;
  }
  // New waits are then collected at the interval that was asked for.
  const bool collects = settings.method == Method::kCentralized && settings.collect_ms != 0;
  const std::tuple now = {collects ? 0 : header.last_wait, header.site_changes.load(),
                          hosts::LeasedHosts(latched)};
  const bool changed = std::exchange(swept_, now) != now || os::MonotonicNs() > next_idle_sweep_ns_;
  if (!header.cluster.sweep_due && (!changed || header.contended_count == 0)) return;
  header.cluster.sweep_due = false;
  next_idle_sweep_ns_ = os::DeadlineAfter(kIdleSweepEveryNs);
  deadlock::SearchAsAgent(latched, {settings.method}, false);
}

std::vector<const Txn*> ProxiesInOldersWay(const GraphLatched& latched) {
  std::vector<const Txn*> proxies;
  if (latched.header().settings.method != Method::kWoundWait) return proxies;
  for (const table::Resource& resource : table::Contended(latched)) {
    for (const Sentence& sentence : Prevent(CopyQueue(latched, resource), Method::kWoundWait)) {
      const Txn* txn = table::FindTxn(latched, sentence.txn);
      if (txn != nullptr && hosts::IsProxy(*txn) && !IsPrepared(*txn)) proxies.push_back(txn);
    }
  }
  return proxies;
}

}  // namespace lockgraph::cluster
