#include "space/far_edges.h"

#include "os/failure_point.h"
#include "space/forks.h"
#include "space/hosts.h"
#include "space/mailbox.h"
#include "space/sites.h"
#include "table/blob.h"
#include "table/hash_table.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

using protocol::EdgeEnd;
using protocol::Kind;

EdgeEnd EndOf(Session& session, const FarEdge& edge) {
  const Half& half = session[edge.half];
  return {session[half.owner].diner, half.state, edge.pact};
}

// Stores `end`, once it has gone as far as it can. `sent` is what the caller's own rule sent.
void StoreEnd(Session& session, const FarEdge& edge, EdgeEnd end, protocol::ForkNotes sent = {}) {
  const protocol::ForkNotes due = Advance(end);
  const EdgeEnd before = EndOf(session, edge);
  if (end == before) return session.Commit();
  const Half& half = session[edge.half];
  const bool news = end.pact != before.pact || (end.half.unheard && end.half != before.half);
  session.Set(half.state, end.half);
  if (end.pact != before.pact) session.Set(edge.pact, end.pact);
  os::FailurePoint("dining.far_changed");
  StoreDiner(session, session[half.owner], end.diner);
  if (news) NoteNews(session, edge);
  session.Commit();
  os::FailurePoint("dining.far_stepped");
  auto& counts = session.header().mail.sent;
  if (sent.fork || due.fork) ++counts.at(Index(Kind::kFork));
  if (sent.request || due.request) ++counts.at(Index(Kind::kForkRequest));
  if (news) table::RingAgent(session);
}

template <typename Rule>
void StepEnd(Session& session, const FarEdge& edge, Rule&& rule) {
  EdgeEnd end = EndOf(session, edge);
  rule(end, table::NextTimestamp(session.header()));
  StoreEnd(session, edge, end);
}

void NoteSeat(Session& session, const FarEdge& edge, std::string_view site, std::uint64_t table) {
  if (edge.neighbour_site.view() != site) session.Set(edge.neighbour_site, table::Label::Of(site));
  session.Set(edge.their_table, table);
}

// Through the mailbox, which shows the note and may hold it, unless the table is too full for that.
void TakeFarNote(Session& session, const FarEdge& edge, const protocol::ForkNote& note) {
  EdgeEnd tried = EndOf(session, edge);
  protocol::Receive(tried.diner, tried.half, note);
  if (tried == EndOf(session, edge)) return;
  SiteId source = LookUpSite(session, edge.neighbour_site.view());
  if (!IsRemote(session, source)) source = HostAt(session, edge.host).gateway;
  const protocol::Envelope envelope = protocol::EncodeFork(
      {std::string(edge.neighbour.view()), std::string(edge.owner.view()), note, edge.host}, source,
      session[session[edge.half].owner].site);
  if (!table::IfRoom(session, [&] { Accept(session, envelope); })) {
    ReceiveFarNote(session, edge, note);
  }
}

}  // namespace

std::uint64_t TableId(const Session& session) { return table::Hash(session.header(), "table") | 1; }

std::string NeighbourName(const Session& session, const FarEdge& edge) {
  return Concat(edge.neighbour.view(), "@", NameOfHost(session, edge.host));
}

bool HasFarEdgesTo(Session& session, HostId host) {
  for (const FarEdge& edge : FarEdges(session)) {
    if (edge.host == host) return true;
  }
  return false;
}

const FarEdge* FindBrokenEdge(Session& session, const Philosopher& philosopher) {
  if (philosopher.far_edges == 0) return nullptr;
  const HostSet trusted = TrustedHosts(session);
  for (const Half& half : HalvesOf(session, philosopher)) {
    const FarEdge* edge = session.Find(half.far);
    if (edge != nullptr && (edge->pact.lost || (trusted >> edge->host % kMaxHosts & 1U) == 0)) {
      return edge;
    }
  }
  return nullptr;
}

const FarEdge& OpenFarEdge(Session& session, const Philosopher& owner, const FarSeat& other,
                           bool first) {
  const FarEdge* known = FindFarEdge(session, owner.name.view(), other.name, other.host);
  const FarEdge& edge =
      known != nullptr ? *known : AddFarEdge(session, owner, other.name, other.host, first);
  NoteSeat(session, edge, other.site, other.table);
  StepEnd(session, edge, [&](EdgeEnd& end, std::int64_t number) {
    if (known == nullptr) ++end.diner.missing;
    end.pact.id = os::RandomBits() | 1;
    end.pact.yields_on_tie = NameOfHost(session, kThisHost) < NameOfHost(session, other.host);
    SeekTwin(end, number);
  });
  return edge;
}

void CutFarEdge(Session& session, const FarEdge& edge) {
  const Half& half = session[edge.half];
  const Philosopher& owner = session[half.owner];
  session.hosts_to_await |= HostSet{1} << edge.host % kMaxHosts;
  ForgetFork(session, half);
  RemoveHalf(session, half);
  LetEatIfAble(session, owner);
  table::RingAgent(session);
  os::FailurePoint("dining.far_cut");
}

void TendFarEdge(Session& session, const FarEdge& edge) {
  StoreEnd(session, edge, EndOf(session, edge));
}

void LayFarEdgeAgain(Session& session, const FarEdge& edge) {
  StepEnd(session, edge, protocol::BeginRound);
}

void ReceiveFarNote(Session& session, const FarEdge& edge, const protocol::ForkNote& note) {
  EdgeEnd end = EndOf(session, edge);
  const protocol::ForkNotes sent = protocol::Receive(end.diner, end.half, note);
  StoreEnd(session, edge, end, sent);
}

protocol::wire::Edge ReportFarEdge(Session& session, const FarEdge& edge) {
  protocol::wire::Edge report = {.from = edge.pact.id, .to = edge.pact.their_id, .gone = true};
  if (const Half* half = session.Find(edge.half)) {
    report = ReportOf(EndOf(session, edge));
    report.site = SiteName(session, session[half->owner].site);
    report.first = half->first;
  }
  report.sender = edge.owner.view();
  report.receiver = edge.neighbour.view();
  report.table = TableId(session);
  return report;
}

std::optional<protocol::wire::Edge> HearFarEdge(Session& session, HostId host,
                                                const protocol::wire::Edge& report) {
  protocol::CheckReport(report);
  const FarEdge* edge = FindFarEdge(session, report.receiver, report.sender, host);
  if (report.gone) {
    if (edge == nullptr || !protocol::IsFor(edge->pact, report)) return std::nullopt;
    // Only the side file that had the twin can have given it up on purpose.
    report.table == edge->their_table ? CutFarEdge(session, *edge)
                                      : StepEnd(session, *edge, protocol::LoseTwin);
    return std::nullopt;
  }
  protocol::wire::Edge gone = {.sender = report.receiver,
                               .receiver = report.sender,
                               .table = TableId(session),
                               .from = report.to,
                               .to = report.from,
                               .gone = true};
  const Philosopher* owner = FindPhilosopher(session, report.receiver);
  if (edge == nullptr && owner != nullptr && report.to == 0) {
    const FarSeat other = {report.sender, host, report.site, report.table};
    const auto open = [&] { edge = &OpenFarEdge(session, *owner, other, !report.first); };
    // The asker must not take a refusal for a goodbye.
    if (!table::IfRoom(session, open)) gone.table = 0;
  }
  if (edge == nullptr || !protocol::IsFor(edge->pact, report)) return gone;
  NoteSeat(session, *edge, report.site, report.table);
  StepEnd(session, *edge, [&](EdgeEnd& end, std::int64_t number) { Hear(end, report, number); });
  if (const auto note = NoteIn(EndOf(session, *edge), report)) TakeFarNote(session, *edge, *note);
  return std::nullopt;
}

}  // namespace lockgraph::space
