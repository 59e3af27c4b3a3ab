#include "space/host_admin.h"

#include "dining/remote_edges.h"
#include "hosts/hosts.h"
#include "hosts/outbox.h"
#include "lock/graph_latch.h"
#include "lock/reaper.h"
#include "lock/sites.h"
#include "space/site_admin.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

std::vector<std::string> SitesOn(const GraphLatched& latched, HostId host,
                                 bool with_failover = false) {
  std::vector<std::string> names;
  for (SiteId id = kLocalSite + 1; id < kMaxSites; ++id) {
    const table::Site& site = SiteAt(latched, id);
    if (site.fails_over && !(with_failover && hosts::IsAvailable(latched, id))) continue;
    if (lock::IsNamedSite(site) && site.host == host) names.emplace_back(site.name.view());
  }
  return names;
}

void CheckLost(const GraphLatched& latched, HostId id) {
  const table::Host& host = HostAt(latched, id);
  const std::string refusal = Concat("host ", Quote(hosts::NameOfHost(latched, kThisHost)),
                                     " cannot forget host ", Quote(host.name.view()), ", as ");
  if (host.keep_until_ns > os::BootNs()) {
    Fail(Cause::kInvalid, refusal, "it has heard from it within the lease");
  }
  for (const Txn& txn : table::NamedTxnsOf(latched, nullptr)) {
    if (txn.remote.host != id) continue;
    Fail(Cause::kInvalid, refusal, "transaction ", Quote(txn.name.view()), " has locks there; ",
         "resolve it with lock_commit() or lock_rollback()");
  }
  if (dining::HasRemoteEdgesTo(latched, id)) {
    Fail(Cause::kInvalid, refusal,
         "their philosophers have a conflict; end it with dining_leave()");
  }
}

}  // namespace

std::vector<HostRow> ReadHosts(Session& session) {
  std::vector<HostRow> rows;
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    for (HostId id = 0; id < kMaxHosts; ++id) {
      const table::Host& host = HostAt(latched, id);
      if (id != kThisHost && host.name.size == 0) continue;
      const bool up = id == kThisHost ? hosts::HasAgent(latched) : hosts::HasLease(latched, id);
      const std::int64_t since_us = up ? host.up_since_us : host.down_since_us;
      const bool is_latest =
          since_us >= std::max<std::int64_t>(host.up_since_us, host.down_since_us);
      rows.push_back({hosts::NameOfHost(latched, id), up, is_latest ? since_us : 0,
                      std::string(host.version.view()), SitesOn(latched, id, true)});
    }
  });
  return rows;
}

void ForgetHost(Session& session, std::string_view name) {
  ReapAll(session);
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    const HostId id = hosts::FindHost(session, name);
    if (id != kThisHost) return CheckLost(latched, id);
    Fail(Cause::kInvalid, "there is no other host ", Quote(name), "; lock_hosts lists them");
  });
  // The others first, so that the call can be made again where one of them refuses.
  const wire::Question question = {.topic = wire::Topic::kForget, .text = std::string(name)};
  for (const auto& [host, reply] :
       hosts::AskHosts(session, hosts::LeasedHosts(session), question)) {
    if (reply.cause != Cause::kNone) Fail(reply.cause, Printable(reply.bytes));
  }
  ForgetHostHere(session, name);
}

void ForgetHostHere(Session& session, std::string_view name) {
  ReapAll(session);
  const HostId id = hosts::FindHost(session, name);
  if (id == kThisHost) return;
  const auto sites = UnderGraphLatch(session, [&](const GraphLatched& latched) {
    CheckLost(latched, id);
    return SitesOn(latched, id);
  });
  for (const std::string& site : sites) RemoveSite(session, site);

  // The side file goes first, as only it can tell that nothing refers to the host and keep it so.
  const durable::Durable durable(session.space->database(), session.interrupted());
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    CheckLost(latched, id);
    if (hosts::FindHost(session, name) != id || !SitesOn(latched, id).empty()) {
      Fail(Cause::kInvalid, "host ", Quote(name), " has just come back");
    }
    const table::Host& host = HostAt(latched, id);
    if (const SiteId gateway = host.gateway; gateway != kNoSite) {
      session.Set(host.gateway, kNoSite);
      session.Commit();
      PublishSite(latched, gateway, {});
    }
    host.up_since_us = host.down_since_us = 0;
    hosts::SetVersion(session, id, "");
    hosts::SetHost(session, id, "", 0);
  });
  durable.Prepare("DELETE FROM hosts WHERE id = ?").With(std::int64_t{id}).Step();
  durable.Commit();
}

}  // namespace lockgraph::space
