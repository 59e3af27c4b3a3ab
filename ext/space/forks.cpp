#include "space/forks.h"

#include "os/failure_point.h"
#include "space/far_edges.h"
#include "space/mailbox.h"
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

void ReceiveNote(Session& session, const Half& half, const ForkNote& note);

// Hands the note to the twin, or else to the mailbox, and says whether there was room for it. The
// recursion is short: a request brings a fork and at most one request, and those bring nothing.
bool PostNote(Session& session, const Half& half, const ForkNote& note) {
  const Philosopher& from = session[half.owner];
  const Philosopher& to = session[half.neighbour];
  const protocol::Envelope envelope = protocol::EncodeFork(
      {std::string(from.name.view()), std::string(to.name.view()), note}, from.site, to.site);
  const auto bytes = [&] { return envelope.bytes; };
  std::int64_t id = 0;
  if (!table::IfRoom(session, [&] {
        id = Send(session, {note.kind, from.site, to.site}, bytes);
      })) {
    return false;
  }
  if (id != 0) {
    NoteDelivered(session, id, envelope, envelope.bytes);
    ReceiveNote(session, TwinOf(session, half), note);
    os::FailurePoint("dining.handed_over");
  }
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

// Posts the outbox's first note that can go.
bool SendFromOutbox(Session& session) {
  for (const Half& half : Outbox(session)) {
    const auto note = protocol::Unheard(session[half.owner].diner, half.state);
    if (!note) session.file().FailDamaged();
    if (PostNote(session, half, *note)) return true;
    if (session.header().settings.manual_delivery) return false;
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
