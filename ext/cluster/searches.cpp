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
constexpr std::int64_t kSweepEveryNs = os::kSecondNs;
// Sweeps hold the graph latch, and may have this share of the time.
constexpr std::int64_t kSweepShare = 100;

}  // namespace

HostSet Searches::HostsToTell(const GraphLatched& latched, HostId from, TxnId node) {
  if (node == 0) return from == kThisHost ? hosts::LeasedHosts(latched) : 0;
  const Txn* txn = table::FindTxn(latched, node);
  if (txn == nullptr) return 0;
  HostSet hosts = hosts::IsProxy(*txn) ? HostSet{1} << txn->remote.host : 0;
  ForEachWaitOfNode(latched, *txn, [&](const Request& wait) {
    if (wait.mirror) hosts |= HostSet{1} << latched[wait.mirror].host;
  });
  return hosts & ~(HostSet{1} << from);
}

void Searches::On(HostId from, const wire::Search& search) {
  if (!IsDetector(search.method) || ++begun_this_tick_ > kMaxSearchesInTick) return;
  const HostSet hosts = UnderGraphLatch(session_, [&](const GraphLatched& latched) -> HostSet {
    const bool centralized = search.method == Method::kCentralized;
    if (centralized || from != kThisHost || search.node == 0) {
      deadlock::SearchAsAgent(latched, search.method, search.node);
    }
    return centralized ? 0 : HostsToTell(latched, from, search.node);
  });
  for (HostId host = 1; host < kMaxHosts; ++host) {
    if ((hosts >> host & 1U) != 0) send_(host, search);
  }
}

void Searches::Tick() {
  begun_this_tick_ = 0;
  const std::int64_t began_ns = os::MonotonicNs();
  if (began_ns < next_sweep_ns_) return;
  UnderGraphLatch(session_, [&](const GraphLatched& latched) {
    const table::Header& header = session_.header();
    deadlock::TickAsAgent(latched);
    if (hosts::IsTied(session_) && header.contended_count != 0 &&
        IsDetector(header.settings.method) && !header.settings.manual_detect &&
        !header.settings.manual_delivery) {
      deadlock::SearchAsAgent(latched, header.settings.method, 0);
    }
  });
  next_sweep_ns_ = began_ns + std::max(kSweepEveryNs, kSweepShare * (os::MonotonicNs() - began_ns));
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
