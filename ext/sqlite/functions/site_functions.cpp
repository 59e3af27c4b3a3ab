// Sites and hosts, and running a detector by hand.

#include "deadlock/detection.h"
#include "hosts/hosts.h"
#include "lock/graph_latch.h"
#include "lock/sites.h"
#include "space/host_admin.h"
#include "space/site_admin.h"
#include "sqlite/binding/features.h"
#include "sqlite/binding/json.h"

namespace lockgraph::sqlite {
namespace {

std::string_view SiteArgument(Call& call) { return call.Name(0, kMaxLabelBytes); }

void LockAddSite(Call& call) {
  const auto kind = call.Bytes(1);
  if (kind && !SameWord(*kind, "failover")) call.Refuse(1, "must be 'failover', or be left out");
  const auto add = kind ? space::AddFailoverSite : space::AddSite;
  call.Return(add(call.session(), SiteArgument(call)) ? 1 : 0);
}

void LockRemoveSite(Call& call) {
  space::RemoveSite(call.session(), SiteArgument(call));
  call.Return(1);
}

void LockForgetHost(Call& call) {
  space::ForgetHost(call.session(), call.Name(0, kMaxHostBytes));
  call.Return(1);
}

template <bool kUp>
void SetSiteState(Call& call) {
  call.Return(space::SetSiteUp(call.session(), SiteArgument(call), kUp) ? 1 : 0);
}

void LockDetect(Call& call) {
  std::optional<Method> method;
  if (const auto word = call.Bytes(0)) {
    method = ParseWord<Method>(*word, kMethodWords);
    if (!method || !IsDetector(*method)) {
      call.Refuse(0, "must be edge-chasing, centralized or path-pushing");
    }
  }
  call.Return(JsonArray(deadlock::DetectNow(call.session(), method),
                        [](const auto& name) { return name; }));
}

std::unique_ptr<Rows> ReadSites(const Scan& scan) {
  Session& session = scan.connection.session();
  std::vector<std::vector<Cell>> rows;
  UnderGraphLatch(session, [&](const GraphLatched& /*latched*/) {
    for (SiteId id = 0; id < kMaxSites; ++id) {
      if (!lock::IsNamedSite(SiteAt(session, id))) continue;
      const table::Site& site = SiteAt(session, id);
      const bool has_home = site.host != kThisHost || !hosts::IsRemote(session, id);
      rows.push_back({std::string(SiteName(session, id)),
                      hosts::IsAvailable(session, id) ? "up" : "down",
                      has_home ? Cell(hosts::NameOfHost(session, site.host)) : Cell()});
    }
  });
  return RowsOf(std::move(rows));
}

std::unique_ptr<Rows> ReadHostRows(const Scan& scan) {
  std::vector<std::vector<Cell>> rows;
  for (const space::HostRow& host : space::ReadHosts(scan.connection.session())) {
    rows.push_back({host.name, host.up ? "up" : "down",
                    host.since_us != 0 ? Cell(FormatTime(host.since_us)) : Cell(),
                    host.version.empty() ? Cell() : Cell(host.version),
                    JsonArray(host.sites, [](const auto& name) { return name; })});
  }
  return RowsOf(std::move(rows));
}

constexpr auto kSiteFunctions = std::to_array<Function>({
    {"lock_add_site(site, kind)", 1, LockAddSite},
    {"lock_remove_site(site)", 1, LockRemoveSite},
    {"lock_stop_site(site)", 1, SetSiteState<false>},
    {"lock_start_site(site)", 1, SetSiteState<true>},
    {"lock_forget_host(host)", 1, LockForgetHost},
    {"lock_detect(method)", 0, LockDetect},
});

constexpr auto kSiteTables = std::to_array<Table>({
    {"lock_sites", "site TEXT, state TEXT, host TEXT", ReadSites},
    {"lock_hosts", "host TEXT, state TEXT, since TEXT, version TEXT, sites TEXT", ReadHostRows},
});

}  // namespace

std::span<const Function> SiteFunctions() { return kSiteFunctions; }
std::span<const Table> SiteTables() { return kSiteTables; }

}  // namespace lockgraph::sqlite
