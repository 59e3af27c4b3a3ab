#include "cluster_view.h"

#include <map>

#include "blocking_tree.h"
#include "space/host_admin.h"

namespace lockgraph::cli {
namespace {

constexpr std::size_t kRemoteWaitsShown = 20;

class SnapshotMerger {
 public:
  void Add(const std::string& host, space::Snapshot part) {
    const auto renumber = [&](SiteId& site) {
      const std::string& name = part.site_names.at(site);
      const auto [entry, is_new] = sites_.try_emplace(
          name == "local" ? Concat(name, "@", host) : name, static_cast<SiteId>(sites_.size()));
      site = entry->second;
      if (is_new) whole_.site_names[site] = entry->first;
    };
    for (space::LockRow& lock : part.locks) {
      renumber(lock.site);
      whole_.locks.push_back(std::move(lock));
    }
    for (Queue& queue : part.queues) {
      renumber(queue.site);
      // Each host numbers its own requests.
      for (auto* entries : {&queue.holders, &queue.waiters}) {
        for (QueueEntry& entry : *entries) entry.id = ++last_request_;
      }
      whole_.queues.push_back(std::move(queue));
    }
    for (space::TxnRow& txn : part.txns) {
      // Only its own host knows its process.
      if (txn.host == host || !txns_.contains(txn.id)) txns_[txn.id] = std::move(txn);
    }
  }

  space::Snapshot Take(VictimPolicy policy) {
    whole_.policy = policy;
    for (auto& [id, txn] : txns_) {
      whole_.txn_names[id] = txn.name;
      whole_.txns.push_back(std::move(txn));
    }
    std::ranges::stable_sort(whole_.txns, {}, &space::TxnRow::host);
    return std::move(whole_);
  }

 private:
  space::Snapshot whole_;
  std::map<std::string, SiteId> sites_;
  std::map<TxnId, space::TxnRow> txns_;
  RequestId last_request_ = 0;
};

std::string DescribeHost(const space::HostRow& host, bool answered, std::int64_t now_us) {
  std::string text = Concat("  ", Printable(host.name), "  ", host.up ? "up" : "down");
  if (host.since_us != 0) text += " for " + DescribeDuration(now_us - host.since_us);
  if (host.up && !answered) text += ", but it has not answered";
  if (!host.version.empty()) text += ", version " + Printable(host.version);
  for (const std::string& site : host.sites) {
    text += (&site == &host.sites.front() ? ", serves " : ", ") + Printable(site);
  }
  return text + "\n";
}

}  // namespace

ClusterView ViewCluster(Session& session, std::int64_t now_us) {
  auto parts =
      space::GatherSnapshots(session, space::kLocksPart | space::kQueuesPart | space::kTxnsPart);
  SnapshotMerger merger;
  std::unordered_set<std::string> answered;
  for (space::HostSnapshot& part : parts) {
    if (!part.snapshot) continue;
    answered.insert(part.host);
    merger.Add(part.host, std::move(*part.snapshot));
  }
  ClusterView view = {"\nHosts:\n", merger.Take(session.header().settings.victim)};
  for (const space::HostRow& host : space::ReadHosts(session)) {
    view.hosts += DescribeHost(host, answered.contains(host.name), now_us);
  }
  return view;
}

std::string DescribeRemoteWaits(const std::vector<space::RemoteWait>& waits,
                                const space::Snapshot& snapshot, std::int64_t now_us) {
  if (waits.empty()) return "";
  std::string text = "\nWaiting at other hosts, which --cluster shows whole:\n";
  for (const space::RemoteWait& wait :
       std::span(waits).first(std::min(waits.size(), kRemoteWaitsShown))) {
    const auto txn = std::ranges::find(snapshot.txns, wait.txn, &space::TxnRow::id);
    if (txn == snapshot.txns.end()) continue;
    text += Concat("  ", DescribeTxn(*txn), "  waits ", DescribeDuration(now_us - wait.since_us),
                   " for ", DescribeName(wait.name, wait.site), " in ", Word(wait.mode),
                   wait.in_the_way.empty() ? "" : "; when it asked, ", Printable(wait.in_the_way),
                   "\n");
  }
  if (waits.size() <= kRemoteWaitsShown) return text;
  return Concat(text, "  and ", waits.size() - kRemoteWaitsShown, " more, which --json lists\n");
}

}  // namespace lockgraph::cli
