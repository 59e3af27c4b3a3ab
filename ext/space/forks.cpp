#include "space/forks.h"

#include "os/failure_point.h"
#include "space/far_edges.h"
#include "space/mailbox.h"
#include "space/sites.h"
#include "table/blob.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

using protocol::ForkNote;

void MarkHeard(Session& session, const Half& half, const ForkNote& note) {
  HalfEdge state = half.state;
  protocol::Acknowledge(session[half.owner].diner, state, note);
  SetHalfState(session, half, state);
  session.Commit();
}

// Says whether the mailbox had room.
bool PostNote(Session& session, const Half& half, const ForkNote& note) {
  const Philosopher& from = session[half.owner];
  const Philosopher& to = session[half.neighbour];
  const protocol::Envelope envelope = protocol::EncodeFork(
      {std::string(from.name.view()), std::string(to.name.view()), note}, from.site, to.site);
  if (!table::IfRoom(session, [&] { Post(session, envelope); })) return false;
  MarkHeard(session, half, note);
  return true;
}

template <typename Rule>
void StepHalf(Session& session, const Half& half, Rule&& rule) {
  const Philosopher& owner = session[half.owner];
  Diner diner = owner.diner;
  HalfEdge state = half.state;
  const protocol::ForkNotes notes = rule(diner, state);
  if (state == half.state) return;
  SetHalfState(session, half, state);
  os::FailurePoint("dining.half_changed");
  StoreDiner(session, owner, diner);
  session.Commit();
  os::FailurePoint("dining.stepped");
  if (notes.fork) PostNote(session, half, *notes.fork);
  if (notes.request) PostNote(session, half, *notes.request);
}

void ReceiveNote(Session& session, const Half& half, const ForkNote& note) {
  StepHalf(session, half,
           [&](Diner& diner, HalfEdge& state) { return protocol::Receive(diner, state, note); });
}

// Posts the outbox's first note that can go. Where the table is too full for that, it is handed
// over directly.
bool SendFromOutbox(Session& session) {
  for (const Half& half : Outbox(session)) {
    const auto note = protocol::Unheard(session[half.owner].diner, half.state);
    if (!note) session.file().FailDamaged();
    if (PostNote(session, half, *note)) return true;
    if (session.header().settings.manual_delivery) return false;
    if (!IsUp(session, session[half.neighbour].site)) continue;
    ReceiveNote(session, TwinOf(session, half), *note);
    MarkHeard(session, half, *note);
    return true;
  }
  return false;
}

}  // namespace

void StoreDiner(Session& session, const Philosopher& philosopher, const Diner& diner) {
  const bool was_hungry = philosopher.diner.appetite == Appetite::kHungry;
  session.Set(philosopher.diner, diner);
  // The sleeper needs the latch to look, so it cannot look before the step ends.
  if (was_hungry && diner.appetite != Appetite::kHungry && philosopher.sleeper) {
    session.Ring(session[philosopher.sleeper]);
  }
}

void LetEatIfAble(Session& session, const Philosopher& philosopher) {
  Diner diner = philosopher.diner;
  protocol::EatIfAble(diner);
  StoreDiner(session, philosopher, diner);
}

void LayFork(Session& session, const Half& half, const Half& twin) {
  const std::int64_t edge = table::NextTimestamp(session.header());
  for (const Half* side : {&half, &twin}) {
    const Philosopher& owner = session[side->owner];
    Diner diner = owner.diner;
    SetHalfState(session, *side,
                 protocol::LayHalf(diner, edge, session[side->neighbour].diner.rank));
    StoreDiner(session, owner, diner);
    os::FailurePoint("dining.half_laid");
  }
}

void ForgetFork(Session& session, const Half& half) {
  const Philosopher& owner = session[half.owner];
  Diner diner = owner.diner;
  protocol::DropHalf(diner, half.state);
  StoreDiner(session, owner, diner);
}

void TendForks(Session& session, const Philosopher& philosopher) {
  for (const Half& half : HalvesOf(session, philosopher)) {
    if (!NeedsTending(philosopher)) return;
    half.far ? TendFarEdge(session, session[half.far]) : StepHalf(session, half, protocol::Tend);
  }
}

void CarryForks(Session& session) {
  do {
    DeliverDue(session);
  } while (SendFromOutbox(session));
}

void ReceiveForkMessage(Session& session, const protocol::Envelope& envelope) {
  const protocol::ForkMessage message = protocol::DecodeFork(envelope);
  // With no such half, one of the two has left since.
  if (message.host != kThisHost) {
    const FarEdge* edge = FindFarEdge(session, message.receiver, message.sender, message.host);
    if (edge != nullptr) ReceiveFarNote(session, *edge, message.note);
  } else if (const Half* half = FindHalf(session, message.receiver, message.sender)) {
    ReceiveNote(session, *half, message.note);
  }
}

std::string DescribeForkMessage(Session& /*session*/, const protocol::Envelope& envelope) {
  return protocol::BodyJson(protocol::DecodeFork(envelope));
}

}  // namespace lockgraph::space
