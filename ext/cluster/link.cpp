#include "cluster/link.h"

#include "cluster/serving.h"
#include "core/flat.h"
#include "deadlock/agent_memory.h"
#include "dining/remote_conflicts.h"
#include "dining/remote_edges.h"
#include "dining/seats.h"
#include "hosts/hosts.h"
#include "hosts/moves.h"
#include "lock/graph_latch.h"
#include "lock/holds.h"
#include "lock/sites.h"
#include "messaging/mailbox.h"
#include "protocol/codec.h"
#include "protocol/renumber.h"
#include "space/cluster_snapshot.h"
#include "space/host_admin.h"
#include "space/named.h"
#include "space/snapshot.h"
#include "table/txns.h"
#include "twophase/prepared.h"
#include "twophase/prepared_store.h"

namespace lockgraph::cluster {
namespace {

constexpr std::size_t kMaxForeignNames = 100'000;
constexpr std::uint64_t kCongestedBytes = std::uint64_t{8} << 20;
// Far enough below the channel's own limit, which would end it.
constexpr std::uint64_t kMostBytesBeforeSnapshot = std::uint64_t{64} << 20;

// Any number of hosts may add one failover site.
bool IsTaken(const table::Site& site, HostId claimant, bool as_failover) {
  return site.fails_over ? !as_failover : site.host != claimant;
}

void AddNames(const GraphLatched& latched, wire::Mail& mail) {
  const auto& foreign = deadlock::MemoryOf(latched).foreign_names;
  ForEachNode(protocol::Decode({mail.kind, mail.source, mail.target, mail.bytes}), [&](TxnId node) {
    if (const Txn* txn = table::FindTxn(latched, node)) {
      mail.names.try_emplace(node, hosts::QualifiedName(latched, *txn));
    } else if (const auto known = foreign.find(node); known != foreign.end()) {
      mail.names.insert(*known);
    }
  });
}

}  // namespace

Link::Link(Session& session, HostId id, const Services& services)
    : peer{session, id, hosts::NameOfHost(session, id),
           std::make_shared<SharedChannel>(HostAt(session, id), session.header().cluster.lease_ns)},
      services_(services) {
  services.renewals.Add(peer.name, peer.channel);
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    home.ReportKept(latched);
    // The last channel may have lost any report.
    for (const table::RemoteEdge& edge : RemoteEdges(latched)) {
      if (edge.host == id) NoteNews(latched, edge);
      session.Commit();
    }
  });
}

bool Link::IsCongested() const { return peer.channel->backlog() > kCongestedBytes; }

void Link::OnFrame(const wire::Frame& frame) {
  const table::Header& header = session_.header();
  if (!peer.channel->Accept(frame)) return;
  WitnessTimestamp(header, frame.newest_timestamp);
  while (const auto bytes = peer.channel->TakeLetter()) {
    services_.renewals.NoteProgress();
    try {
      Dispatch(wire::DecodeLetter(*bytes));
    } catch (const Error& error) {
      if (error.cause() != Cause::kInvalid) throw;
      ++header.cluster.malformed;
    }
  }
}

void Link::Dispatch(const wire::Letter& letter) {
  std::visit(
      [&]<typename Body>(const Body& body) {
        if constexpr (std::is_same_v<Body, wire::Ask> || std::is_same_v<Body, wire::Fate>) {
          home.On(body);
        } else if constexpr (std::is_same_v<Body, wire::Reclaim>) {
          home.On(body);
          services_.refresh();
        } else if constexpr (requires(const GraphLatched& latched) { home.On(latched, body); }) {
          UnderGraphLatch(session_, [&](const GraphLatched& latched) { home.On(latched, body); });
        } else if constexpr (requires(const GraphLatched& latched) { origin.On(latched, body); }) {
          UnderGraphLatch(session_, [&](const GraphLatched& latched) { origin.On(latched, body); });
        } else {
          On(body);
        }
      },
      letter);
}

void Link::Send(const hosts::Posted& posted) {
  const auto* mail = std::get_if<wire::Mail>(&posted.letter);
  if ((mail != nullptr || std::holds_alternative<wire::Search>(posted.letter)) && IsCongested()) {
    session_.header().cluster.sweep_due = true;
    return;
  }
  if (mail != nullptr) {
    wire::Mail named = *mail;
    try {
      UnderGraphLatch(session_, [&](const GraphLatched& latched) { AddNames(latched, named); });
    } catch (const Error& error) {
      // It was made from another host's nonsense, which must not cost every channel.
      if (error.cause() == Cause::kInvalid) return;
      throw;
    }
    return peer.Send(named);
  }
  if (const auto* question = std::get_if<wire::Question>(&posted.letter)) {
    askers_[question->id] = posted.sender;
    origin.ReportFates();
    if (question->topic == wire::Topic::kPrepare) {
      UnderGraphLatch(session_, [&](const GraphLatched& latched) {
        origin.ExpectPrepare(latched, question->txn);
      });
    }
  }
  peer.Send(posted.letter);
}

void Link::On(const wire::SiteList& list) {
  their_sites_.clear();
  served_.clear();
  for (const wire::SiteList::Entry& site : list.sites) {
    their_sites_[site.id] = site;
    if (site.fails_over && site.up && !site.name.empty() && site.name.size() <= kMaxLabelBytes)
      served_.insert(site.name);
  }
  services_.refresh();
  AdoptTheirSites();
}

void Link::RetrySites() {
  if (os::MonotonicNs() >= retry_sites_ns_) AdoptTheirSites();
}

void Link::AdoptTheirSites() {
  std::map<std::string, bool> own;
  for (const auto& [id, site] : their_sites_) {
    if (site.host != peer.name || site.name.empty() || site.name.size() > kMaxLabelBytes) continue;
    if (site.name != "local" && !site.fails_over) own[site.name] = site.up;
  }
  try {
    AdoptSites(session_, peer.id, own);
  } catch (const Error& error) {
    // The sites that did fit go on working.
    if (error.cause() != Cause::kLimit) throw;
  }
  std::map<std::string, bool> adopted;
  for (const table::Site& site : session_.header().sites) {
    if (!lock::IsNamedSite(site) || site.host != peer.id || site.fails_over) continue;
    adopted.emplace(site.name.view(), site.up_there);
  }
  retry_sites_ns_ = adopted == own ? os::kForeverNs : os::DeadlineAfter(os::kSecondNs);
}

SiteId Link::OurNumber(SiteId theirs) const {
  const auto found = their_sites_.find(theirs);
  if (found == their_sites_.end()) return kNoSite;
  const wire::SiteList::Entry& site = found->second;
  if (site.fails_over) {
    const SiteId ours = lock::LookUpSite(session_, site.name);
    return ours != kNoSite && FailsOver(session_, ours) ? ours : kNoSite;
  }
  const HostId host = hosts::FindHost(session_, site.host);
  if (host == kThisHost && site.host != hosts::NameOfHost(session_, kThisHost)) return kNoSite;
  if (site.name == "local") return host == kThisHost ? kLocalSite : HostAt(session_, host).gateway;
  const SiteId ours = lock::LookUpSite(session_, site.name);
  return ours != kNoSite && lock::SiteAt(session_, ours).host == host ? ours : kNoSite;
}

void Link::On(const wire::Mail& mail) {
  flat::Require(IsDetectorKind(mail.kind));
  bool known = true;
  const auto renumber = [&](SiteId theirs) {
    const SiteId ours = OurNumber(theirs);
    known &= ours != kNoSite;
    return ours;
  };
  protocol::Envelope envelope = {mail.kind, renumber(mail.source), renumber(mail.target),
                                 mail.bytes};
  protocol::Message message = Decode(envelope);
  RenumberSites(message, renumber);
  if (auto* trail = std::get_if<protocol::Trail>(&message.body)) ++trail->hops;
  envelope = Encode(message);
  if (!known || hosts::IsRemote(session_, envelope.target)) {
    session_.header().cluster.sweep_due = true;
    return;
  }
  auto& foreign = deadlock::MemoryOf(session_).foreign_names;
  if (foreign.size() > kMaxForeignNames) foreign.clear();
  for (const auto& [node, name] : mail.names) foreign[node] = name;
  UnderGraphLatch(session_,
                  [&](const GraphLatched& latched) { messaging::Accept(latched, envelope); });
}

void Link::On(const wire::Search& search) {
  services_.search(peer.id, {search.method, search.node, search.hops + 1});
}

void Link::On(const wire::EdgeReport& report) {
  const auto answer = dining::AtTable(session_, [&](const GraphLatched& latched) {
    return dining::HearRemoteEdge(latched, peer.id, report);
  });
  if (answer) peer.Send(*answer);
}

void Link::Resolve(const wire::Question& question) {
  const std::string name = UnderGraphLatch(session_, [&](const GraphLatched& latched) {
    const Txn* txn = table::FindTxn(latched, question.txn);
    if (txn == nullptr || hosts::IsProxy(*txn) || !IsPrepared(*txn)) {
      Fail(Cause::kInvalid, "its host ", Quote(hosts::NameOfHost(session_, kThisHost)),
           " has ended that transaction already, or has not finished preparing it");
    }
    return std::string(txn->name.view());
  });
  twophase::ResolvePrepared(
      session_, question.txn, name,
      question.number == 1 ? twophase::Resolution::kCommit : twophase::Resolution::kRollback);
}

wire::Reply Link::ReplyTo(const wire::Question& question) {
  wire::Reply reply = {question.id};
  switch (question.topic) {
    case wire::Topic::kNothing:
      break;
    case wire::Topic::kClaim:
      if (const SiteId site = lock::LookUpSite(session_, question.site);
          site != kNoSite ? IsTaken(lock::SiteAt(session_, site), peer.id, question.number == 1)
                          : services_.is_claiming(question.site)) {
        hosts::FailSiteTaken(session_, question.site);
      }
      reply.bytes = hosts::PackMoves(hosts::MovesOf(
          durable::Durable(session_.space->database(), session_.interrupted()), question.site));
      break;
    case wire::Topic::kCheck:
      reply.number = IsStanding(session_, question.text,
                                hosts::FindOwnSite(session_, question.site), question.number);
      break;
    case wire::Topic::kPrepare:
      home.Prepare(question.txn, question.text);
      break;
    case wire::Topic::kResolve:
      Resolve(question);
      break;
    case wire::Topic::kSnapshot:
      if (peer.channel->backlog() + reply_bytes_ > kMostBytesBeforeSnapshot) {
        Fail(Cause::kLimit, "host ", Quote(hosts::NameOfHost(session_, kThisHost)),
             " has too many reports on their way here; ask again later");
      }
      reply.bytes = space::PackOwnSnapshot(session_, static_cast<space::Parts>(question.number));
      break;
    case wire::Topic::kSeat:
      dining::AnswerWhereSeated(session_, question.text, reply);
      break;
    case wire::Topic::kKill:
      reply.number = space::KillHere(session_, question.text, Printable(question.site));
      break;
    case wire::Topic::kForget:
      space::ForgetHostHere(session_, question.text);
      break;
    case wire::Topic::kAddFailover:
    case wire::Topic::kRemoveFailover:
    case wire::Topic::kRecord:
      Fail(Cause::kInvalid, "that is a question for the asker's own agent");
  }
  return reply;
}

void Link::On(const wire::Question& question) {
  wire::Reply reply;
  try {
    reply = ReplyTo(question);
  } catch (const Error& error) {
    reply = {question.id, error.cause(), 0, std::string(error.detail())};
  }
  if (question.topic == wire::Topic::kResolve) origin.ReportFates();
  reply_bytes_ += reply.bytes.size();
  replies_.push_back(std::move(reply));
}

void Link::SendReplies() {
  reply_bytes_ = 0;
  for (wire::Reply& reply : std::exchange(replies_, {})) peer.Send(std::move(reply));
}

void Link::On(const wire::Reply& reply) {
  if (const auto asker = askers_.extract(reply.id)) {
    UnderGraphLatch(session_, [&](const GraphLatched& latched) {
      hosts::HandOverReply(latched, asker.mapped(), reply);
    });
  }
}

}  // namespace lockgraph::cluster
