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

void Register(const GraphGuard& latched, const Txn& txn, TxnId id = 0) {
  const Header& header = latched.header();
  latched.Add(header.last_txn, 1);
  // Two files can draw the same high bits.
  if (id >> kSerialBits == header.last_txn >> kSerialBits)
    latched.Set(header.last_txn, std::max(id, header.last_txn));
  latched.Set(txn.id, id != 0 ? id : header.last_txn);
  txn.rank.since_us = os::WallUs();
  TxnsById(latched).Insert(txn, Hash(header, txn.id));
  TxnsByName(latched).Insert(txn, Hash(header, txn.name.view()));
  AllTxns(latched).Append(txn);
}

}  // namespace

const Txn* FindTxn(const GraphGuard& latched, TxnId id) {
  return TxnsById(latched).Find(Hash(latched.header(), id),
                                [&](const Txn& txn) { return txn.id == id; });
}

const Txn* FindTxn(const GraphGuard& latched, std::string_view name) {
  return TxnsByName(latched).Find(Hash(latched.header(), name),
                                  [&](const Txn& txn) { return txn.name.view() == name; });
}

const Request* FindWait(const GraphGuard& latched, const Txn& txn, RequestId id) {
  const auto waits = WaitsOf(latched, txn);
  // The newest is the one asked for nearly every time.
  if (const Wait* newest = waits.Last(); newest != nullptr && latched[newest->request].id == id) {
    return &latched[newest->request];
  }
  for (const Wait& wait : waits) {
    if (latched[wait.request].id == id) return &latched[wait.request];
  }
  return nullptr;
}

void AddOwnTxn(const GraphGuard& latched) {
  MakeRoomForTxn(latched);
  // Until it is registered nobody reads the slot's fields, so they need no undoing.
  auto& slot = const_cast<Slot&>(latched.slot());
  slot.given_up = 0;
  slot.parked_until_ns = 0;
  slot.files_read = 0;
  slot.awaits_readers = 0;
  slot.awaits_outsider = 0;
  slot.is_at_bell = false;
  slot.pid = os::ProcessId();
  slot.program = decltype(slot.program)::Of(os::ProgramName());
  slot.label = {};
  slot.txn = {
      .kind = TxnKind::kConnection,
      .owner = latched.RefOf(slot),
      .sleeper = latched.RefOf(slot),
      .name = Label::Of(Concat(kConnectionPrefix, SerialOf(latched.header().last_txn + 1)))};
  Register(latched, slot.txn);
  latched.Commit();
}

const Txn& AddNamedTxn(const GraphGuard& latched, std::string_view name, const Slot* owner,
                       TxnId id) {
  MakeRoomForTxn(latched);
  Txn& txn = New<Txn>(latched, latched.header().arena);
  txn.name = Label::Of(name);
  txn.rank.timestamp = NextTimestamp(latched.header());
  if (owner != nullptr) txn.owner = latched.RefOf(*owner);
  Register(latched, txn, id);
  NamedTxnsOf(latched, owner).Append(txn);
  return txn;
}

void MakeProxy(const GraphGuard& latched, const Txn& named, HostId host) {
  latched.Set(named.remote.host, host);
  latched.Add(latched.header().cluster.ties, 1);
}

void SetOwner(const GraphGuard& latched, const Txn& named, const Slot* owner) {
  NamedTxnsOf(latched, latched.Find(named.owner)).Remove(named);
  NamedTxnsOf(latched, owner).Append(named);
  latched.Set(named.owner, owner != nullptr ? latched.RefOf(*owner) : Ref<Slot>());
}

void SetLeader(const GraphGuard& latched, const Txn& txn, const Txn* leader) {
  if (txn.graph.leader || leader != nullptr) ++latched.header().cluster.regroupings;
  if (txn.graph.leader) FollowersOf(latched, latched[txn.graph.leader]).Remove(txn);
  if (leader != nullptr) FollowersOf(latched, *leader).Append(txn);
  latched.Set(txn.graph.leader, leader != nullptr ? latched.RefOf(*leader) : Ref<Txn>());
  txn.graph.may_block_others = true;
  if (leader != nullptr) leader->graph.may_block_others = true;
}

void RemoveTxn(const GraphGuard& latched, const Txn& txn) {
  if (txn.abort.detail) WriteBlob(latched, txn.abort.detail, {});
  if (txn.two_phase.note) WriteBlob(latched, txn.two_phase.note, {});
  SetLeader(latched, txn, nullptr);
  TxnsById(latched).Remove(txn);
  TxnsByName(latched).Remove(txn);
  AllTxns(latched).Remove(txn);
  latched.Set(txn.id, 0);
  if (txn.remote.host != kThisHost) {
    ClearNews(latched, txn);
    latched.Add(latched.header().cluster.ties, -1);
  }
  if (txn.kind == TxnKind::kNamed) {
    NamedTxnsOf(latched, latched.Find(txn.owner)).Remove(txn);
    Delete(latched, latched.header().arena, txn);
  }
  latched.Commit();
}

}  // namespace lockgraph::table
