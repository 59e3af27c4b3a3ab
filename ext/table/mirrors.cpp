#include "table/mirrors.h"

#include "table/blob.h"
#include "table/heap.h"

namespace lockgraph::table {
namespace {

void TakeOffLease(Actor& actor, const Mirror& mirror) {
  if (!mirror.is_of_host) return;
  MirrorsAt(actor, mirror.host).Remove(mirror);
  actor.Set(mirror.is_of_host, false);
}

void CountMirror(Actor& actor, const Request& request, int change) {
  actor.Add(actor[request.txn].mirror_count, change);
  actor.Add(actor.header().cluster.ties, change);
}

}  // namespace

Mirror& AttachMirror(Actor& actor, Request& request, HostId host) {
  auto& mirror = New<Mirror>(actor, actor.header().arena);
  mirror.request = actor.RefOf(request);
  mirror.host = host;
  request.mirror = actor.RefOf(mirror);
  MirrorsAt(actor, host).Append(mirror);
  ChangedMirrors(actor).Append(mirror);
  CountMirror(actor, request, 1);
  return mirror;
}

void DetachMirror(Actor& actor, const Request& request) {
  const Mirror& mirror = actor[request.mirror];
  if (mirror.is_of_host) actor.hosts_to_await |= HostSet{1} << mirror.host % kMaxHosts;
  TakeOffLease(actor, mirror);
  if (!mirror.is_changed) ChangedMirrors(actor).Append(mirror);
  actor.Set(mirror.is_changed, true);
  actor.Set(mirror.request, {});
  actor.Set(request.mirror, {});
  CountMirror(actor, request, -1);
}

void RefuseMirror(Actor& actor, const Mirror& mirror, Cause cause) {
  TakeOffLease(actor, mirror);
  actor.Set(mirror.refusal, cause);
  actor.Set(mirror.answered, true);
}

void TakeOffChanged(Actor& actor, const Mirror& mirror) {
  if (!mirror.request && mirror.detail) WriteBlob(actor, mirror.detail, {});
  ChangedMirrors(actor).Remove(mirror);
  actor.Set(mirror.is_changed, false);
  if (!mirror.request) Delete(actor, actor.header().arena, mirror);
  actor.Commit();
}

void NoteNews(Actor& actor, const Txn& proxy) {
  if (!proxy.has_news) ProxiesWithNews(actor).Append(proxy);
  actor.Set(proxy.has_news, true);
}

void ClearNews(Actor& actor, const Txn& proxy) {
  if (proxy.has_news) ProxiesWithNews(actor).Remove(proxy);
  actor.Set(proxy.has_news, false);
}

void RingAgent(Actor& actor) {
  actor.Commit();
  const Slot* agent = actor.Find(actor.header().cluster.agent);
  if (agent != nullptr && agent != &actor.slot()) actor.Ring(*agent);
}

}  // namespace lockgraph::table
