#include "dining/forks.h"

#include "dining/remote_edges.h"
#include "messaging/mailbox.h"
#include "os/failure_point.h"
#include "table/blob.h"
#include "table/txns.h"

namespace lockgraph::dining {
namespace {

using protocol::ForkNote;

void MarkHeard(const GraphLatched& latched, const Half& half, const ForkNote& note) {
  HalfEdge state = half.state;
  protocol::Acknowledge(latched[half.owner].diner, state, note);
  SetHalfState(latched, half, state);
  latched.Commit();
}

void ReceiveNote(const GraphLatched& latched, const Half& half, const ForkNote& note);

// Hands the note to the twin, or else to the mailbox, and says whether there was room for it. The
// recursion is short: a request brings a fork and at most one request, and those bring nothing.
bool PostNote(const GraphLatched& latched, const Half& half, const ForkNote& note) {
  const Philosopher& from = latched[half.owner];
  const Philosopher& to = latched[half.neighbour];
  const protocol::Envelope envelope = protocol::EncodeFork(
      {std::string(from.name.view()), std::string(to.name.view()), note}, from.site, to.site);
  const auto bytes = [&] { return envelope.bytes; };
  std::int64_t id = 0;
  if (!table::IfRoom(latched, [&] {
        id = messaging::Send(latched, {note.kind, from.site, to.site}, bytes);
      })) {
    return false;
  }
  if (id != 0) {
    messaging::NoteDelivered(latched, id, envelope, envelope.bytes);
    ReceiveNote(latched, TwinOf(latched, half), note);
    os::FailurePoint("dining.handed_over");
  }
  MarkHeard(latched, half, note);
  return true;
}

template <typename Rule>
void StepHalf(const GraphLatched& latched, const Half& half, Rule&& rule) {
  const Philosopher& owner = latched[half.owner];
  Diner diner = owner.diner;
  HalfEdge state = half.state;
  const protocol::ForkNotes notes = rule(diner, state);
  if (state == half.state) return;
  SetHalfState(latched, half, state);
  os::FailurePoint("dining.half_changed");
  StoreDiner(latched, owner, diner);
  latched.Commit();
  os::FailurePoint("dining.stepped");
  if (notes.fork) PostNote(latched, half, *notes.fork);
  if (notes.request) PostNote(latched, half, *notes.request);
}

void ReceiveNote(const GraphLatched& latched, const Half& half, const ForkNote& note) {
  StepHalf(latched, half,
           [&](Diner& diner, HalfEdge& state) { return protocol::Receive(diner, state, note); });
}

// Posts the outbox's first note that can go.
bool SendFromOutbox(const GraphLatched& latched) {
  for (const Half& half : Outbox(latched)) {
    const auto note = protocol::Unheard(latched[half.owner].diner, half.state);
    if (!note) latched.file().FailDamaged();
    if (PostNote(latched, half, *note)) return true;
    if (latched.header().settings.manual_delivery) return false;
  }
  return false;
}

}  // namespace

void StoreDiner(const GraphLatched& latched, const Philosopher& philosopher, const Diner& diner) {
  const bool was_hungry = philosopher.diner.appetite == Appetite::kHungry;
  latched.Set(philosopher.diner, diner);
  // The sleeper needs the latch to look, so it cannot look before the step ends.
  if (was_hungry && diner.appetite != Appetite::kHungry && philosopher.sleeper) {
    latched.Wake(latched[philosopher.sleeper]);
  }
}

void LetEatIfAble(const GraphLatched& latched, const Philosopher& philosopher) {
  Diner diner = philosopher.diner;
  protocol::EatIfAble(diner);
  StoreDiner(latched, philosopher, diner);
}

void LayFork(const GraphLatched& latched, const Half& half, const Half& twin) {
  const std::int64_t edge = table::NextTimestamp(latched.header());
  for (const Half* side : {&half, &twin}) {
    const Philosopher& owner = latched[side->owner];
    Diner diner = owner.diner;
    SetHalfState(latched, *side,
                 protocol::LayHalf(diner, edge, latched[side->neighbour].diner.rank));
    StoreDiner(latched, owner, diner);
    os::FailurePoint("dining.half_laid");
  }
}

void ForgetFork(const GraphLatched& latched, const Half& half) {
  const Philosopher& owner = latched[half.owner];
  Diner diner = owner.diner;
  protocol::DropHalf(diner, half.state);
  StoreDiner(latched, owner, diner);
}

void SendDueForks(const GraphLatched& latched, const Philosopher& philosopher) {
  for (const Half& half : HalvesOf(latched, philosopher)) {
    if (!HasNotesDue(philosopher)) return;
    half.remote ? AdvanceRemoteEdge(latched, latched[half.remote])
                : StepHalf(latched, half, protocol::SendDue);
  }
}

void CarryForks(const GraphLatched& latched) {
  do {
    messaging::DeliverDue(latched);
  } while (SendFromOutbox(latched));
}

void ReceiveForkMessage(const GraphLatched& latched, const protocol::Envelope& envelope) {
  const protocol::ForkMessage message = protocol::DecodeFork(envelope);
  // With no such half, one of the two has left since.
  if (message.host != kThisHost) {
    const RemoteEdge* edge =
        FindRemoteEdge(latched, message.receiver, message.sender, message.host);
    if (edge != nullptr) ReceiveRemoteNote(latched, *edge, message.note);
  } else if (const Half* half = FindHalf(latched, message.receiver, message.sender)) {
    ReceiveNote(latched, *half, message.note);
  }
}

std::string DescribeForkMessage(const GraphLatched& /*latched*/,
                                const protocol::Envelope& envelope) {
  return protocol::BodyJson(protocol::DecodeFork(envelope));
}

}  // namespace lockgraph::dining
