#include "cluster/link.h"

#include "protocol/codec.h"
#include "protocol/flat.h"
#include "protocol/renumber.h"
#include "space/cluster_picture.h"
#include "space/cross_site.h"
#include "space/far_dining.h"
#include "space/holds.h"
#include "space/in_doubt.h"
#include "space/mailbox.h"
#include "space/prepared.h"
#include "space/seats.h"
#include "space/sites.h"
#include "table/txns.h"

namespace lockgraph::cluster {
namespace {

constexpr std::size_t kMaxForeignNames = 100'000;

// Needs the graph latch.
void AddNames(Session& session, wire::Mail& mail) {
  const auto& foreign = session.agent->foreign_names;
  ForEachNode(protocol::Decode({mail.kind, mail.source, mail.target, mail.bytes}), [&](TxnId node) {
    if (const Txn* txn = table::FindTxn(session, node)) {
      mail.names.try_emplace(node, space::QualifiedName(session, *txn));
    } else if (const auto known = foreign.find(node); known != foreign.end()) {
      mail.names.insert(*known);
    }
  });
}

}  // namespace

Link::Link(Session& session, HostId id, const Services& services)
    : peer{session, id, space::NameOfHost(session, id),
           protocol::Channel(os::RandomBits() | 1, session.header().cluster.lease_ns)},
      services_(services) {
  UnderGraphLatch(session, [&] {
    home.ReportKept();
    // The last channel may have lost any report.
    for (const table::FarEdge& edge : FarEdges(session)) {
      if (edge.host == id) NoteNews(session, edge);
      session.Commit();
    }
  });
}

Link::~Link() {
  peer.record().trust_until_ns = 0;
  ++peer.record().breaks;
}

void Link::OnFrame(const wire::Frame& frame) {
  const table::Header& header = session_.header();
  // Under the latch, so that a lease which anyone has seen run out is never extended.
  const bool accepted = UnderGraphLatch(session_, [&] {
    if (!peer.channel.Accept(frame, os::BootNs())) return false;
    session_.Set(header.lease_horizon_ns,
                 std::max(header.lease_horizon_ns, os::DeadlineAfter(header.cluster.lease_ns)));
    session_.Commit();
    peer.record().keep_until_ns = peer.channel.keep_until_ns();
    peer.record().trust_until_ns = peer.channel.trust_until_ns();
    return true;
  });
  if (!accepted) return;
  space::WitnessTimestamp(header, frame.newest_timestamp);
  while (const auto bytes = peer.channel.TakeLetter()) {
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
        } else if constexpr (requires { home.On(body); }) {
          UnderGraphLatch(session_, [&] { home.On(body); });
        } else if constexpr (requires { origin.On(body); }) {
          UnderGraphLatch(session_, [&] { origin.On(body); });
        } else {
          On(body);
        }
      },
      letter);
}

void Link::Send(const space::Posted& errand) {
  if (const auto* mail = std::get_if<wire::Mail>(&errand.letter)) {
    wire::Mail named = *mail;
    try {
      UnderGraphLatch(session_, [&] { AddNames(session_, named); });
    } catch (const Error& error) {
      // It was made from another host's nonsense, which must not cost every channel.
      if (error.cause() == Cause::kInvalid) return;
      throw;
    }
    return peer.Send(named);
  }
  if (const auto* question = std::get_if<wire::Question>(&errand.letter)) {
    askers_[question->id] = errand.sender;
    origin.ReportFates();
    if (question->topic == wire::Topic::kPrepare) {
      UnderGraphLatch(session_, [&] { origin.ExpectPrepare(question->txn); });
    }
  }
  peer.Send(errand.letter);
}

void Link::On(const wire::SiteList& list) {
  their_sites_.clear();
  for (const wire::SiteList::Site& site : list.sites) their_sites_[site.id] = site;
  AdoptTheirSites();
}

void Link::RetrySites() {
  if (os::MonotonicNs() >= retry_sites_ns_) AdoptTheirSites();
}

void Link::AdoptTheirSites() {
  std::map<std::string, bool> own;
  for (const auto& [id, site] : their_sites_) {
    if (site.host != peer.name || site.name.empty() || site.name.size() > kMaxLabelBytes) continue;
    if (site.name != "local") own[site.name] = site.up;
  }
  try {
    AdoptSites(session_, peer.id, own);
  } catch (const Error& error) {
    // The sites that did fit go on working.
    if (error.cause() != Cause::kLimit) throw;
  }
  std::map<std::string, bool> adopted;
  for (const table::Site& site : session_.header().sites) {
    if (!space::IsNamedSite(site) || site.host != peer.id) continue;
    adopted.emplace(site.name.view(), site.up_there);
  }
  retry_sites_ns_ = adopted == own ? os::kForeverNs : os::DeadlineAfter(os::kSecondNs);
}

SiteId Link::OurNumber(SiteId theirs) const {
  const auto found = their_sites_.find(theirs);
  if (found == their_sites_.end()) return kNoSite;
  const wire::SiteList::Site& site = found->second;
  const HostId host = space::FindHost(session_, site.host);
  if (host == kThisHost && site.host != space::NameOfHost(session_, kThisHost)) return kNoSite;
  if (site.name == "local") return host == kThisHost ? kLocalSite : HostAt(session_, host).gateway;
  const SiteId ours = space::LookUpSite(session_, site.name);
  return ours != kNoSite && space::SiteAt(session_, ours).host == host ? ours : kNoSite;
}

void Link::On(const wire::Mail& mail) {
  protocol::flat::Require(IsDetectorKind(mail.kind));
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
  envelope = Encode(message);
  // A later round makes up for it, once the site is known.
  if (!known || space::IsRemote(session_, envelope.target)) return;
  auto& foreign = session_.agent->foreign_names;
  if (foreign.size() > kMaxForeignNames) foreign.clear();
  for (const auto& [node, name] : mail.names) foreign[node] = name;
  UnderGraphLatch(session_, [&] { space::Accept(session_, envelope); });
}

void Link::On(const wire::Edge& report) {
  const auto answer = AtTable(session_, [&] { return HearFarEdge(session_, peer.id, report); });
  if (answer) peer.Send(*answer);
}

void Link::Resolve(const wire::Question& question) {
  const std::string name = UnderGraphLatch(session_, [&] {
    const Txn* txn = table::FindTxn(session_, question.txn);
    if (txn == nullptr || space::IsProxy(*txn) || !space::IsPrepared(*txn)) {
      Fail(Cause::kInvalid, "its host ", Quote(space::NameOfHost(session_, kThisHost)),
           " has ended that transaction already, or has not finished preparing it");
    }
    return std::string(txn->name.view());
  });
  ResolvePrepared(session_, question.txn, name,
                  question.number == 1 ? space::Resolution::kCommit : space::Resolution::kRollback);
}

wire::Reply Link::ReplyTo(const wire::Question& question) {
  wire::Reply reply = {question.id};
  switch (question.topic) {
    case wire::Topic::kNothing:
      break;
    case wire::Topic::kClaim:
      if (const SiteId site = space::LookUpSite(session_, question.site);
          site != kNoSite ? space::SiteAt(session_, site).host != peer.id
                          : services_.is_claiming(question.site)) {
        space::FailSiteTaken(session_, question.site);
      }
      break;
    case wire::Topic::kCheck:
      reply.number = IsStanding(session_, question.text,
                                space::FindOwnSite(session_, question.site), question.number);
      break;
    case wire::Topic::kPrepare:
      home.Prepare(question.txn, question.text);
      break;
    case wire::Topic::kResolve:
      Resolve(question);
      break;
    case wire::Topic::kPicture:
      reply.bytes = PackOwnPicture(session_, static_cast<space::Parts>(question.number));
      break;
    case wire::Topic::kSeat:
      AnswerWhereSeated(session_, question.text, reply);
      break;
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
  replies_.push_back(std::move(reply));
}

void Link::SendReplies() {
  for (wire::Reply& reply : std::exchange(replies_, {})) peer.Send(std::move(reply));
}

void Link::On(const wire::Reply& reply) {
  if (const auto asker = askers_.extract(reply.id)) {
    UnderGraphLatch(session_, [&] { HandOverReply(session_, asker.mapped(), reply); });
  }
}

}  // namespace lockgraph::cluster
