#include "table/holder_index.h"

namespace lockgraph::table {
namespace {

ModeCounts CountsOf(Actor& actor, const Resource& resource) {
  const Request* last = Holders(actor, resource).Last();
  return last != nullptr && last->is_indexed ? AsIndexed(*last).holds : ModeCounts();
}

ModeSet ModesIn(const ModeCounts& counts) {
  ModeSet modes = 0;
  for (std::size_t mode = 0; mode < kModeCount; ++mode) {
    if (counts[mode] != 0) modes |= Bit(static_cast<Mode>(mode));
  }
  return modes;
}

const Request* FirstIndexedHold(Actor& actor, const Resource& resource) {
  if (resource.holders.empty() || !Holders(actor, resource).Last()->is_indexed) return nullptr;
  for (const Request& hold : Holders(actor, resource)) {
    if (hold.is_indexed) return &hold;
  }
  return nullptr;
}

}  // namespace

bool IsCrowded(Actor& actor, const Resource& resource) {
  std::uint32_t plain = 0;
  for (const auto& requests : {Holders(actor, resource), Waiters(actor, resource)}) {
    for (const Request& request : requests) {
      if (request.is_indexed || ++plain == kMostPlainRequests) return true;
    }
  }
  return false;
}

void AddHolder(Actor& actor, const Resource& resource, const Request& hold) {
  if (IsPermit(hold.mode()) && !resource.holders.empty()) actor.Add(resource.further_permits, 1);
  if (!hold.is_indexed)
    return Holders(actor, resource).Insert(hold, FirstIndexedHold(actor, resource));
  ModeCounts counts = CountsOf(actor, resource);
  ++counts[Index(hold.mode())];
  actor.Set(AsIndexed(hold).holds, counts);
  Holders(actor, resource).Append(hold);
}

void RemoveHolder(Actor& actor, const Resource& resource, const Request& hold) {
  if (resource.further_permits != 0) actor.Add(resource.further_permits, -1);
  if (!hold.is_indexed) return Holders(actor, resource).Remove(hold);
  ModeCounts counts = CountsOf(actor, resource);
  --counts[Index(hold.mode())];
  Holders(actor, resource).Remove(hold);
  const Request* last = Holders(actor, resource).Last();
  if (last != nullptr && last->is_indexed) actor.Set(AsIndexed(*last).holds, counts);
}

ModeSet HeldByOthers(Actor& actor, const Resource& resource, Ref<Txn> txn) {
  ModeSet modes = 0;
  for (const Request& hold : Holders(actor, resource)) {
    if (hold.is_indexed) {
      ModeCounts counts = CountsOf(actor, resource);
      ForEachIndexedHoldOf(actor, resource, txn,
                           [&](const Request& own) { --counts[Index(own.mode())]; });
      return modes | ModesIn(counts);
    }
    if (hold.txn != txn) modes |= Bit(hold.mode());
  }
  return modes;
}

const Request* FirstBlocker(Actor& actor, const Resource& resource, const Txn& txn, Mode mode,
                            const Request* waiter) {
  const auto blocks = [&](const Request& other) {
    return other.txn != actor.RefOf(txn) && Conflicts(mode, other.mode());
  };
  const bool indexed_may_block = Conflicts(mode, ModesIn(CountsOf(actor, resource)));
  for (const Request& hold : Holders(actor, resource)) {
    if (hold.is_indexed && !indexed_may_block) break;
    if (blocks(hold)) return &hold;
  }
  for (const Request& ahead : Waiters(actor, resource)) {
    if (&ahead == waiter) break;
    if (blocks(ahead)) return &ahead;
  }
  return nullptr;
}

}  // namespace lockgraph::table
