#include "lock/holders.h"

#include "lock/graph_latch.h"
#include "lock/reaper.h"
#include "lock/sites.h"
#include "table/queues.h"

namespace lockgraph::lock {
namespace {

// With no `wanted`, anyone will do.
const Txn* FirstHolder(Session& session, std::string_view name, const Txn* wanted) {
  const table::Key key(session.header(), kLocalSite, name);
  return table::Latched(session, key.partition.latch, [&]() -> const Txn* {
    CheckUp(session, {});
    const Resource* resource = FindResource(session, key);
    if (resource == nullptr) return nullptr;
    if (wanted == nullptr) {
      return resource->holders.empty() ? nullptr : &session[session[resource->holders.first].txn];
    }
    bool holds = false;
    ForEachHoldOf(session, *resource, session.RefOf(*wanted),
                  [&](const Request&) { holds = true; });
    return holds ? wanted : nullptr;
  });
}

}  // namespace

bool HoldsItself(Session& session, std::string_view name) {
  TakeBackGivenUp(session);
  return FirstHolder(session, name, &session.own()) != nullptr;
}

std::optional<std::int64_t> FindHolder(Session& session, std::string_view name) {
  return UnderGraphLatch(session, [&](const GraphLatched& latched) -> std::optional<std::int64_t> {
    std::uint32_t reaped = 0;
    while (const Txn* holder = FirstHolder(session, name, nullptr)) {
      if (!ReapIfGone(latched, *holder)) return table::SerialOf(holder->id);
      session.CountHop(reaped);
    }
    return std::nullopt;
  });
}

}  // namespace lockgraph::lock
