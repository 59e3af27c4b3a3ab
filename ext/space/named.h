#pragma once

// Transactions that callers know by name.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lock/session.h"

namespace lockgraph::space {

enum class Progress : std::uint8_t { kGranted, kWaiting, kAborted };
std::string_view Word(Progress progress);

// Returns the name, which is made up where none is given. A ttl of 0 means no lease.
std::string Begin(Session& session, std::optional<std::string_view> name, std::int64_t priority,
                  std::int64_t ttl_ns);
void Renew(Session& session, std::string_view name);
Progress RequestFor(Session& session, std::string_view name, const LockSpec& lock);
Progress WaitFor(Session& session, std::string_view name, std::int64_t timeout_ns);
// Of its latest hold on the lock, or 0 where it has none. Raises its abort.
Token TokenOf(Session& session, std::string_view name, std::string_view lock, SiteRef site);
// Returns how many holds and requests it gave up.
std::int64_t Withdraw(Session& session, std::string_view name, std::string_view lock, SiteRef site);
// Returns the total.
std::int64_t AddWork(Session& session, std::string_view name, std::int64_t units);
void Restart(Session& session, std::string_view name);
// Returns how many holds it freed.
std::int64_t Kill(Session& session, std::string_view name);
// The same, but it asks no other host about a name that it does not know.
std::int64_t KillHere(Session& session, std::string_view name, std::string_view killer);

// From now on the connection counts as that transaction in the graph, or again as itself.
void Join(Session& session, std::optional<std::string_view> name);

}  // namespace lockgraph::space
