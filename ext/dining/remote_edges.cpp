#include "dining/remote_edges.h"

#include "dining/forks.h"
#include "hosts/hosts.h"
#include "lock/sites.h"
#include "messaging/mailbox.h"
#include "os/failure_point.h"
#include "table/blob.h"
#include "table/hash_table.h"
#include "table/txns.h"

namespace lockgraph::dining {
namespace {

using protocol::EdgeEnd;
using protocol::Kind;

EdgeEnd EndOf(const GraphLatched& latched, const RemoteEdge& edge) {
  const Half& half = latched[edge.half];
  return {latched[half.owner].diner, half.state, edge.handshake};
}

// Stores `end`, once it has gone as far as it can. `sent` is what the caller's own rule sent.
void StoreEnd(const GraphLatched& latched, const RemoteEdge& edge, EdgeEnd end,
              protocol::ForkNotes sent = {}) {
  const protocol::ForkNotes due = Advance(end);
  const EdgeEnd before = EndOf(latched, edge);
  if (end == before) return latched.Commit();
  const Half& half = latched[edge.half];
  const bool news =
      end.handshake != before.handshake || (end.half.unheard && end.half != before.half);
  latched.Set(half.state, end.half);
  if (end.handshake != before.handshake) latched.Set(edge.handshake, end.handshake);
  os::FailurePoint("dining.remote_changed");
  StoreDiner(latched, latched[half.owner], end.diner);
  if (news) NoteNews(latched, edge);
  latched.Commit();
  os::FailurePoint("dining.remote_stepped");
  auto& counts = latched.header().mail.sent;
  if (sent.fork || due.fork) ++counts.at(Index(Kind::kFork));
  if (sent.request || due.request) ++counts.at(Index(Kind::kForkRequest));
  if (news) table::WakeAgent(latched);
}

template <typename Rule>
void StepEnd(const GraphLatched& latched, const RemoteEdge& edge, Rule&& rule) {
  EdgeEnd end = EndOf(latched, edge);
  rule(end, table::NextTimestamp(latched.header()));
  StoreEnd(latched, edge, end);
}

void NoteSeat(const GraphLatched& latched, const RemoteEdge& edge, std::string_view site,
              std::uint64_t table) {
  if (edge.neighbour_site.view() != site) latched.Set(edge.neighbour_site, table::Label::Of(site));
  latched.Set(edge.their_table, table);
}

// Through the mailbox, which shows the note and may hold it, unless the table is too full for that.
void TakeRemoteNote(const GraphLatched& latched, const RemoteEdge& edge,
                    const protocol::ForkNote& note) {
  EdgeEnd tried = EndOf(latched, edge);
  protocol::Receive(tried.diner, tried.half, note);
  if (tried == EndOf(latched, edge)) return;
  SiteId source = LookUpSite(latched, edge.neighbour_site.view());
  if (!hosts::IsRemote(latched, source)) source = HostAt(latched, edge.host).gateway;
  const protocol::Envelope envelope = protocol::EncodeFork(
      {std::string(edge.neighbour.view()), std::string(edge.owner.view()), note, edge.host}, source,
      latched[latched[edge.half].owner].site);
  if (!table::IfRoom(latched, [&] { messaging::Accept(latched, envelope); })) {
    ReceiveRemoteNote(latched, edge, note);
  }
}

}  // namespace

std::uint64_t TableId(const Session& session) { return table::Hash(session.header(), "table") | 1; }

std::string NeighbourName(const Session& session, const RemoteEdge& edge) {
  return Concat(edge.neighbour.view(), "@", hosts::NameOfHost(session, edge.host));
}

bool HasRemoteEdgesTo(const GraphLatched& latched, HostId host) {
  for (const RemoteEdge& edge : RemoteEdges(latched)) {
    if (edge.host == host) return true;
  }
  return false;
}

const RemoteEdge* FindBrokenEdge(const GraphLatched& latched, const Philosopher& philosopher) {
  if (philosopher.remote_edges == 0) return nullptr;
  const HostSet leased = hosts::LeasedHosts(latched);
  for (const Half& half : HalvesOf(latched, philosopher)) {
    const RemoteEdge* edge = latched.Find(half.remote);
    if (edge != nullptr && (edge->handshake.lost || (leased >> edge->host % kMaxHosts & 1U) == 0)) {
      return edge;
    }
  }
  return nullptr;
}

const RemoteEdge& OpenRemoteEdge(const GraphLatched& latched, const Philosopher& owner,
                                 const RemoteSeat& other, bool first) {
  const RemoteEdge* known = FindRemoteEdge(latched, owner.name.view(), other.name, other.host);
  const RemoteEdge& edge =
      known != nullptr ? *known : AddRemoteEdge(latched, owner, other.name, other.host, first);
  NoteSeat(latched, edge, other.site, other.table);
  StepEnd(latched, edge, [&](EdgeEnd& end, std::int64_t number) {
    if (known == nullptr) ++end.diner.missing;
    end.handshake.id = os::RandomBits() | 1;
    end.handshake.yields_on_tie =
        hosts::NameOfHost(latched, kThisHost) < hosts::NameOfHost(latched, other.host);
    SeekTwin(end, number);
  });
  return edge;
}

void CutRemoteEdge(const GraphLatched& latched, const RemoteEdge& edge) {
  const Half& half = latched[edge.half];
  const Philosopher& owner = latched[half.owner];
  latched.session().hosts_to_await |= HostSet{1} << edge.host % kMaxHosts;
  ForgetFork(latched, half);
  RemoveHalf(latched, half);
  LetEatIfAble(latched, owner);
  table::WakeAgent(latched);
  os::FailurePoint("dining.remote_cut");
}

void AdvanceRemoteEdge(const GraphLatched& latched, const RemoteEdge& edge) {
  StoreEnd(latched, edge, EndOf(latched, edge));
}

void LayRemoteEdgeAgain(const GraphLatched& latched, const RemoteEdge& edge) {
  StepEnd(latched, edge, protocol::BeginRound);
}

void ReceiveRemoteNote(const GraphLatched& latched, const RemoteEdge& edge,
                       const protocol::ForkNote& note) {
  EdgeEnd end = EndOf(latched, edge);
  const protocol::ForkNotes sent = protocol::Receive(end.diner, end.half, note);
  StoreEnd(latched, edge, end, sent);
}

protocol::wire::EdgeReport ReportRemoteEdge(const GraphLatched& latched, const RemoteEdge& edge) {
  protocol::wire::EdgeReport report = {
      .from = edge.handshake.id, .to = edge.handshake.their_id, .gone = true};
  if (const Half* half = latched.Find(edge.half)) {
    report = ReportOf(EndOf(latched, edge));
    report.site = SiteName(latched, latched[half->owner].site);
    report.first = half->first;
  }
  report.sender = edge.owner.view();
  report.receiver = edge.neighbour.view();
  report.table = TableId(latched);
  return report;
}

std::optional<protocol::wire::EdgeReport> HearRemoteEdge(const GraphLatched& latched, HostId host,
                                                         const protocol::wire::EdgeReport& report) {
  protocol::CheckReport(report);
  const RemoteEdge* edge = FindRemoteEdge(latched, report.receiver, report.sender, host);
  if (report.gone) {
    if (edge == nullptr || !protocol::IsFor(edge->handshake, report)) return std::nullopt;
    // Only the side file that had the twin can have given it up on purpose.
    report.table == edge->their_table ? CutRemoteEdge(latched, *edge)
                                      : StepEnd(latched, *edge, protocol::LoseTwin);
    return std::nullopt;
  }
  protocol::wire::EdgeReport gone = {.sender = report.receiver,
                                     .receiver = report.sender,
                                     .table = TableId(latched),
                                     .from = report.to,
                                     .to = report.from,
                                     .gone = true};
  const Philosopher* owner = FindPhilosopher(latched, report.receiver);
  if (edge == nullptr && owner != nullptr && report.to == 0) {
    const RemoteSeat other = {report.sender, host, report.site, report.table};
    const auto open = [&] { edge = &OpenRemoteEdge(latched, *owner, other, !report.first); };
    // The asker must not take a refusal for a goodbye.
    if (!table::IfRoom(latched, open)) gone.table = 0;
  }
  if (edge == nullptr || !protocol::IsFor(edge->handshake, report)) return gone;
  NoteSeat(latched, *edge, report.site, report.table);
  StepEnd(latched, *edge, [&](EdgeEnd& end, std::int64_t number) { Hear(end, report, number); });
  if (const auto note = NoteIn(EndOf(latched, *edge), report))
    TakeRemoteNote(latched, *edge, *note);
  return std::nullopt;
}

}  // namespace lockgraph::dining
