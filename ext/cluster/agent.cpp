#include "cluster/agent.h"

#include "cluster/serving.h"
#include "core/flat.h"
#include "dining/remote_conflicts.h"
#include "dining/remote_edges.h"
#include "hosts/hosts.h"
#include "lock/graph_latch.h"
#include "lock/reaper.h"
#include "os/futex.h"
#include "remote/requests.h"
#include "table/blob.h"
#include "table/txns.h"

namespace lockgraph::cluster {
namespace {

constexpr std::int64_t kTickNs = 25 * os::kMillisecondNs;
// How long a new agent listens for objections, and how often it and the others say hello.
constexpr std::int64_t kJoiningNs = 300 * os::kMillisecondNs;
constexpr std::int64_t kJoiningHelloNs = 100 * os::kMillisecondNs;
constexpr std::int64_t kHelloNs = os::kSecondNs;
constexpr std::int64_t kClaimNs = 5 * os::kSecondNs;
constexpr std::int64_t kReplyKeptNs = 30 * os::kSecondNs;
// All of a frame but its letters.
constexpr std::size_t kFrameOverhead = 256;

}  // namespace

Agent::Agent(Session& session, const std::string& host, std::int64_t lease_ns, Transport transport)
    : session_(session),
      transport_(std::move(transport)),
      host_(host),
      renewals_(lease_ns),
      roster_(session, host, BeginServing(session, host, lease_ns)),
      searches_(session,
                [this](HostId to, const wire::Search& search) {
                  if (Link* link = LinkTo(to)) link->Send({.letter = search});
                }),
      services_{[this](HostId from, const wire::Search& search) { searches_.On(from, search); },
                [this](std::string_view site) { return claims_.contains(site); }, renewals_,
                [this] {
                  if (failover_) failover_->Refresh();
                  failover_is_due_ = true;
                }},
      joined_ns_(os::DeadlineAfter(kJoiningNs)) {
  session.attachment = &memory_;
  if (!transport_.transact) return;
  // Not by the session, which is not for that thread to use.
  const auto wake = [&wakeups = session.slot().futex.wakeups] {
    if (wakeups.fetch_add(2) % 2 != 0) os::FutexWake(wakeups);
  };
  failover_.emplace(
      session,
      failover::Membership::Hooks{
          transport_.transact, [this] { return renewals_.IsStuck() || failover_->KeepsFailing(); },
          wake, transport_.log});
}

Agent::~Agent() { session_.attachment.reset(); }

std::int64_t Agent::tick_ns() const {
  return std::min(kTickNs, session_.header().cluster.lease_ns / 20);
}

// Another host's lease may be the shortest that there is.
std::int64_t Agent::renewal_tick_ns() const {
  return std::min(protocol::kShortestLeaseNs / 4, session_.header().cluster.lease_ns / 40);
}

template <typename Body>
void Agent::Surviving(Body&& body) {
  try {
    session_.set_latch_timeout(table::kLatchTimeoutNs);
    session_.file().CheckIntact();
    renewals_.NoteProgress();
    body();
  } catch (const std::exception& error) {
    transport_.log(Printable(error.what()));
    if (failover_) failover_->NoteFailure();
    for (auto& [id, known] : known_) Unlink(known, "an error");
  }
}

void Agent::OnPacket(std::string_view bytes) {
  const table::Cluster& cluster = session_.header().cluster;
  ++cluster.packets_received;
  Surviving([&] {
    wire::Packet packet;
    try {
      flat::Require(bytes.size() <= protocol::kMaxFrameBytes + kFrameOverhead);
      packet = wire::DecodePacket(bytes);
    } catch (const Error&) {
      if (++cluster.malformed == 1) {
        transport_.log(
            "dropped a malformed message, or one of another version; lock_stats counts them");
      }
      return;
    }
    std::visit([&](const auto& body) { On(body); }, packet);
    Pump(false);
  });
}

void Agent::OnRenewal(std::string_view bytes) {
  const table::Cluster& cluster = session_.header().cluster;
  ++cluster.packets_received;
  try {
    flat::Require(bytes.size() <= kFrameOverhead);
    const wire::Packet packet = wire::DecodePacket(bytes);
    flat::Require(std::holds_alternative<wire::Frame>(packet));
    const auto& frame = std::get<wire::Frame>(packet);
    if (renewals_.On(frame)) WitnessTimestamp(session_.header(), frame.newest_timestamp);
  } catch (const Error&) {
    ++cluster.malformed;
  }
}

void Agent::Renew() {
  for (auto& [host, frame] : renewals_.TakeDue()) {
    frame.host = host_;
    frame.newest_timestamp = session_.header().last_timestamp;
    ++session_.header().cluster.packets_sent;
    transport_.send_renewal(host, wire::EncodePacket(frame));
  }
}

void Agent::KeepMembership(const std::stop_token& stop) {
  if (failover_) failover_->KeepMembership(stop);
}

void Agent::Work() {
  Surviving([&] {
    const bool tick = os::MonotonicNs() >= next_tick_ns_;
    if (tick) Tick();
    Pump(tick);
  });
}

void Agent::On(const wire::Hello& hello) {
  if (hello.run == roster_.run()) return;
  if (hello.host.empty() || hello.host.size() > kMaxHostBytes) {
    ++session_.header().cluster.malformed;
    return;
  }
  if (failover_) failover_->NoteHello(hello.host);
  if (const auto objection = roster_.ObjectionTo(hello)) {
    transport_.log(Concat("refused an agent: ", objection->reason));
    return Publish(std::nullopt, *objection);
  }
  if (roster_.MustRestamp(hello)) {
    for (auto& [id, known] : known_) Unlink(known, "a clash of timestamps");
    roster_.Restamp();
    next_hello_ns_ = 0;
  }
  if (hello.joining && !roster_.joining()) next_hello_ns_ = 0;
  if (!roster_.Admits(hello)) return;
  HostId id = kThisHost;
  try {
    id = AdoptHost(session_, hello.host, hello.space);
  } catch (const Error& error) {
    if (error.cause() != Cause::kLimit) throw;
    return Publish(std::nullopt, wire::Objection{hello.run, std::string(error.detail())});
  }
  roster_.NoteCeiling(hello);
  Known& known = known_[id];
  if (std::exchange(known.run, hello.run) == hello.run) return;
  UnderGraphLatch(session_, [&](const GraphLatched& /*latched*/) {
    hosts::SetVersion(session_, id, hello.version);
  });
  Unlink(known, "its agent has restarted");
  Publish(std::nullopt, roster_.Greeting());
  Relink(id, known);
}

void Agent::On(const wire::Objection& objection) {
  if (roster_.YieldsTo(objection)) objection_ = Printable(objection.reason);
}

void Agent::On(const wire::Frame& frame) {
  const HostId id = hosts::FindHost(session_, frame.host);
  Link* link = LinkTo(id);
  if (link == nullptr) return;
  try {
    link->OnFrame(frame);
  } catch (const Error& error) {
    if (error.cause() == Cause::kInvalid) ++session_.header().cluster.malformed;
    return Unlink(known_.at(id), error.detail());
  }
  if (hosts::HasLease(session_, id) && !std::exchange(known_.at(id).logged_up, true)) {
    link->peer.record().up_since_us = os::WallUs();
    transport_.log(Concat("host ", Quote(frame.host), " is up"));
  }
}

Link* Agent::LinkTo(HostId id) {
  const auto found = known_.find(id);
  return found != known_.end() ? found->second.link.get() : nullptr;
}

void Agent::Unlink(Known& known, std::string_view why) {
  const std::unique_ptr<Link> link = std::move(known.link);
  if (link == nullptr) return;
  if (std::exchange(known.logged_up, false)) {
    link->peer.record().down_since_us = os::WallUs();
    transport_.log(Concat("host ", Quote(link->peer.name), " is down: ", why));
  }
  SendFrame(*link, link->peer.channel->LastFrame());
}

// A new channel's lease must not revive what rested on the old one's.
void Agent::Relink(HostId id, Known& known) {
  const bool clear = UnderGraphLatch(session_, [&](const GraphLatched& latched) {
    for (const Txn& txn : table::NamedTxnsOf(latched, nullptr)) {
      if (txn.remote.host == id && txn.lease.ttl_ns != 0 &&
          !remote::RestsOnMembership(latched, txn))
        return false;
    }
    return HostAt(session_, id).mirrors.empty();
  });
  if (!clear) return;
  known.link = std::make_unique<Link>(session_, id, services_);
  known.link->peer.Send(sites_);
  // Searches may have ended with the last channel.
  session_.header().cluster.sweep_due = true;
}

void Agent::Tick() {
  const std::int64_t now_ns = os::MonotonicNs();
  next_tick_ns_ = now_ns + tick_ns();
  if (roster_.joining() && now_ns >= joined_ns_ && !objection_) {
    roster_.Restamp();
    next_hello_ns_ = 0;
    transport_.log(Concat("serving as host ", Quote(host_)));
  }
  // Those that lock_forget_host() has removed.
  std::erase_if(known_,
                [&](const auto& each) { return HostAt(session_, each.first).name.size == 0; });
  for (auto& [id, known] : known_) {
    if (known.link && known.link->peer.channel->HasLapsed()) {
      Unlink(known, "it has stopped, or its lease has run out");
    }
  }
  if (hosts::IsTied(session_)) reaping_.RunIfDue([&] { ReapAll(session_); });
  dining::ExcuseForOtherHosts(session_);
  for (auto& [id, known] : known_) {
    if (!known.link) Relink(id, known);
    if (!known.link) continue;
    known.link->origin.ReportFates();
    known.link->RetrySites();
  }
  UnderGraphLatch(session_, [&](const GraphLatched& latched) {
    CheckRegroupings(latched);
    DropStaleReplies(latched);
  });
  if (hosts::IsTied(session_) && session_.header().settings.method == Method::kWoundWait) {
    wounding_.RunIfDue([&] { RepeatWounds(); });
  }
  searches_.Tick();
  failover_is_due_ = true;
  std::erase_if(claims_, [&](const auto& claim) { return claim.second < now_ns; });
}

void Agent::FollowEtcd() {
  // One that is joining may yet turn out to be an impostor.
  if (roster_.joining() || objection_) return;
  if (!std::exchange(failover_is_due_, false) && !(failover_ && failover_->HasNews())) return;
  Failover::Links links;
  for (const auto& [id, known] : known_) {
    if (known.link) links[id] = known.link.get();
  }
  if (!failover_) return FollowFailoverSites(session_, links);
  failover_->Work(links, transport_.is_connected());
  objection_ = failover_->clash();
}

void Agent::AskEtcd(const wire::Question& question, TxnId asker) {
  if (failover_) return failover_->On(question, asker);
  UnderGraphLatch(session_, [&](const GraphLatched& latched) {
    hosts::HandOverReply(latched, asker,
                         {question.id, Cause::kInvalid, 0,
                          "failover sites need this host's `lockgraph serve` to have --etcd"});
  });
}

void Agent::CheckRegroupings(const GraphLatched& latched) {
  const std::uint64_t regroupings = latched.header().cluster.regroupings;
  if (std::exchange(regroupings_, regroupings) == regroupings) return;
  for (auto& [id, known] : known_) {
    if (known.link) known.link->origin.ReportRegrouped(latched);
  }
}

void Agent::RepeatWounds() {
  UnderGraphLatch(session_, [&](const GraphLatched& latched) {
    for (const Txn* proxy : ProxiesInOldersWay(latched)) {
      Link* link = LinkTo(proxy->remote.host);
      if (link != nullptr && !link->IsCongested()) link->home.RepeatWound(latched, *proxy);
    }
  });
}

void Agent::DropStaleReplies(const GraphLatched& latched) {
  const std::int64_t now_ns = os::MonotonicNs();
  if (now_ns < stale_replies_.second + kReplyKeptNs) return;
  const table::Cluster& cluster = latched.header().cluster;
  for (const table::JournalEntry& entry : EntriesOf(latched, cluster.replies)) {
    if (entry.id <= stale_replies_.first) RemoveEntry(latched, cluster.replies, entry);
  }
  stale_replies_ = {cluster.outbox.last_id, now_ns};
}

// Requests go ahead of letters, which may ask about them.
std::vector<hosts::Posted> Agent::Collect() {
  return UnderGraphLatch(session_, [&](const GraphLatched& latched) {
    for (const table::Mirror& mirror : table::ChangedMirrors(session_)) {
      for (auto& [id, known] : known_) {
        if (known.link && (mirror.host == id || mirror.host == kThisHost))
          known.link->origin.Forward(latched, mirror);
      }
      TakeOffChanged(latched, mirror);
    }
    while (const Txn* proxy = table::ProxiesWithNews(session_).First()) {
      if (Link* link = LinkTo(proxy->remote.host)) link->home.ReportNews(latched, *proxy);
      ClearNews(latched, *proxy);
      session_.Commit();
    }
    for (const table::RemoteEdge& edge : RemoteNews(latched)) {
      Link* link = LinkTo(edge.host);
      if (link != nullptr && !edge.handshake.lost)
        link->peer.Send(dining::ReportRemoteEdge(latched, edge));
      ClearNews(latched, edge);
      session_.Commit();
    }
    return hosts::TakeOutbox(latched);
  });
}

void Agent::ShareSites() {
  const std::uint64_t changes = session_.header().site_changes;
  if (std::exchange(site_changes_, changes) == changes) return;
  sites_ = ListSites(session_);
  for (const wire::SiteList::Entry& site : sites_.sites) claims_.erase(site.name);
  for (auto& [id, known] : known_) {
    if (known.link) known.link->peer.Send(sites_);
  }
}

void Agent::Pump(bool tick) {
  FollowEtcd();
  for (bool again = true; std::exchange(again, false);) {
    const std::vector<hosts::Posted> letters = Collect();
    ShareSites();
    for (const hosts::Posted& posted : letters) {
      const auto* question = std::get_if<wire::Question>(&posted.letter);
      if (question != nullptr && question->topic == wire::Topic::kClaim && question->number == 0) {
        claims_[question->site] = os::DeadlineAfter(kClaimNs);
      }
      if (Link* link = LinkTo(posted.to)) {
        link->Send(posted);
      } else if (const auto* search = std::get_if<wire::Search>(&posted.letter)) {
        searches_.On(kThisHost, *search);
        again = true;
      } else if (question != nullptr && posted.to == kThisHost) {
        AskEtcd(*question, posted.sender);
      }
    }
  }
  Flush(tick);
}

void Agent::Flush(bool tick) {
  if (const std::int64_t now_ns = os::MonotonicNs(); now_ns >= next_hello_ns_) {
    next_hello_ns_ = now_ns + (roster_.joining() ? kJoiningHelloNs : kHelloNs);
    // Members go by these to tell whether they can reach each other.
    if (failover_)
      next_hello_ns_ = std::min(next_hello_ns_, now_ns + session_.header().cluster.lease_ns / 8);
    Publish(std::nullopt, roster_.Greeting());
  }
  const std::size_t room =
      std::max(transport_.max_packet_bytes(), 2 * kFrameOverhead) - kFrameOverhead;
  for (auto& [id, known] : known_) {
    if (!known.link) continue;
    known.link->SendReplies();
    while (auto frame = known.link->peer.channel->NextFrame(room, tick)) {
      SendFrame(*known.link, std::move(*frame));
    }
  }
}

void Agent::SendFrame(const Link& link, wire::Frame frame) {
  frame.host = host_;
  frame.newest_timestamp = session_.header().last_timestamp;
  Publish(link.peer.name, std::move(frame));
}

void Agent::Publish(std::optional<std::string_view> host, const wire::Packet& packet) {
  ++session_.header().cluster.packets_sent;
  transport_.send(host, EncodePacket(packet));
}

void Agent::Stop() {
  // What was given up already need not wait for the lease.
  Surviving([&] { Pump(true); });
  for (auto& [id, known] : known_) Unlink(known, "this agent is stopping");
  UnderGraphLatch(session_,
                  [&](const GraphLatched& latched) { remote::ExpireRemoteLeases(latched); });
  EndServing(session_);
}

}  // namespace lockgraph::cluster
