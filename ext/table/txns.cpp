#include "table/txns.h"

#include "table/blob.h"
#include "table/hash_table.h"
#include "table/mirrors.h"

namespace lockgraph::table {
namespace {

auto TxnsById(Actor& actor) { return HashView<&Txn::by_id>(actor, actor.header().txns_by_id); }
auto TxnsByName(Actor& actor) {
  return HashView<&Txn::by_name>(actor, actor.header().txns_by_name);
}

void MakeRoomForTxn(Actor& actor) {
  TxnsById(actor).MakeRoom();
  TxnsByName(actor).MakeRoom();
}

void Register(Actor& actor, const Txn& txn, TxnId id = 0) {
  const Header& header = actor.header();
  actor.Add(header.last_txn, 1);
  // Two files can draw the same high bits.
  if (id >> kSerialBits == header.last_txn >> kSerialBits)
    actor.Set(header.last_txn, std::max(id, header.last_txn));
  actor.Set(txn.id, id != 0 ? id : header.last_txn);
  txn.since_us = os::WallUs();
  TxnsById(actor).Insert(txn, Hash(header, txn.id));
  TxnsByName(actor).Insert(txn, Hash(header, txn.name.view()));
  AllTxns(actor).Append(txn);
}

}  // namespace

const Txn* FindTxn(Actor& actor, TxnId id) {
  return TxnsById(actor).Find(Hash(actor.header(), id),
                              [&](const Txn& txn) { return txn.id == id; });
}

const Txn* FindTxn(Actor& actor, std::string_view name) {
  return TxnsByName(actor).Find(Hash(actor.header(), name),
                                [&](const Txn& txn) { return txn.name.view() == name; });
}

const Request* FindWait(Actor& actor, const Txn& txn, RequestId id) {
  const auto waits = WaitsOf(actor, txn);
  // The newest is the one asked for nearly every time.
  if (const Wait* newest = waits.Last(); newest != nullptr && actor[newest->request].id == id) {
    return &actor[newest->request];
  }
  for (const Wait& wait : waits) {
    if (actor[wait.request].id == id) return &actor[wait.request];
  }
  return nullptr;
}

void AddOwnTxn(Actor& actor) {
  MakeRoomForTxn(actor);
  // Until it is registered nobody reads the slot's fields, so they need no undoing.
  auto& slot = const_cast<Slot&>(actor.slot());
  slot.given_up = 0;
  slot.parked_until_ns = 0;
  slot.files_read = 0;
  slot.awaits_readers = 0;
  slot.awaits_outsider = 0;
  slot.pid = os::ProcessId();
  slot.program = decltype(slot.program)::Of(os::ProgramName());
  slot.label = {};
  slot.txn = {.kind = TxnKind::kConnection,
              .owner = actor.RefOf(slot),
              .sleeper = actor.RefOf(slot),
              .name = Label::Of(Concat(kConnectionPrefix, SerialOf(actor.header().last_txn + 1)))};
  Register(actor, slot.txn);
  actor.Commit();
}

const Txn& AddNamedTxn(Actor& actor, std::string_view name, const Slot* owner, TxnId id) {
  MakeRoomForTxn(actor);
  Txn& txn = New<Txn>(actor, actor.header().arena);
  txn.name = Label::Of(name);
  txn.timestamp = NextTimestamp(actor.header());
  if (owner != nullptr) txn.owner = actor.RefOf(*owner);
  Register(actor, txn, id);
  NamedTxnsOf(actor, owner).Append(txn);
  return txn;
}

void MakeProxy(Actor& actor, const Txn& named, HostId host) {
  actor.Set(named.host, host);
  actor.Add(actor.header().cluster.ties, 1);
}

void SetOwner(Actor& actor, const Txn& named, const Slot* owner) {
  NamedTxnsOf(actor, actor.Find(named.owner)).Remove(named);
  NamedTxnsOf(actor, owner).Append(named);
  actor.Set(named.owner, owner != nullptr ? actor.RefOf(*owner) : Ref<Slot>());
}

void SetLeader(Actor& actor, const Txn& txn, const Txn* leader) {
  if (txn.leader) FollowersOf(actor, actor[txn.leader]).Remove(txn);
  if (leader != nullptr) FollowersOf(actor, *leader).Append(txn);
  actor.Set(txn.leader, leader != nullptr ? actor.RefOf(*leader) : Ref<Txn>());
  txn.may_block_others = true;
  if (leader != nullptr) leader->may_block_others = true;
}

void RemoveTxn(Actor& actor, const Txn& txn) {
  if (txn.abort_detail) WriteBlob(actor, txn.abort_detail, {});
  if (txn.note) WriteBlob(actor, txn.note, {});
  SetLeader(actor, txn, nullptr);
  TxnsById(actor).Remove(txn);
  TxnsByName(actor).Remove(txn);
  AllTxns(actor).Remove(txn);
  actor.Set(txn.id, 0);
  if (txn.host != kThisHost) {
    ClearNews(actor, txn);
    actor.Add(actor.header().cluster.ties, -1);
  }
  if (txn.kind == TxnKind::kNamed) {
    NamedTxnsOf(actor, actor.Find(txn.owner)).Remove(txn);
    Delete(actor, actor.header().arena, txn);
  }
  actor.Commit();
}

}  // namespace lockgraph::table
