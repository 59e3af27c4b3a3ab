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
  actor.Add(actor[request.txn].remote.mirror_count, change);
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
  if (mirror.is_of_host)
    actor.hosts_to_await |= HostSet{1} << HomeOf(actor, actor[request.resource].site);
  TakeOffLease(actor, mirror);
  if (!mirror.is_changed) ChangedMirrors(actor).Append(mirror);
  actor.Set(mirror.is_changed, true);
  actor.Set(mirror.request, {});
  actor.Set(request.mirror, {});
  CountMirror(actor, request, -1);
}

void RefuseMirror(const GraphGuard& latched, const Mirror& mirror, Cause cause) {
  TakeOffLease(latched, mirror);
  latched.Set(mirror.refusal, cause);
  latched.Set(mirror.answered, true);
}

void TakeOffChanged(const GraphGuard& latched, const Mirror& mirror) {
  if (!mirror.request && mirror.detail) WriteBlob(latched, mirror.detail, {});
  ChangedMirrors(latched).Remove(mirror);
  latched.Set(mirror.is_changed, false);
  if (!mirror.request) Delete(latched, latched.header().arena, mirror);
  latched.Commit();
}

void NoteNews(Actor& actor, const Txn& proxy) {
  if (!proxy.remote.has_news) ProxiesWithNews(actor).Append(proxy);
  actor.Set(proxy.remote.has_news, true);
}

void ClearNews(const GraphGuard& latched, const Txn& proxy) {
  if (proxy.remote.has_news) ProxiesWithNews(latched).Remove(proxy);
  latched.Set(proxy.remote.has_news, false);
}

void WakeAgent(Actor& actor) {
  actor.Commit();
  const Slot* agent = actor.Find(actor.header().cluster.agent);
  if (agent != nullptr && agent != &actor.slot()) actor.Wake(*agent);
}

}  // namespace lockgraph::table
