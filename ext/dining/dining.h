#pragma once

// Conflict graphs. A seat and its forks belong to the space; hunger and a meal belong to the
// connection that asked, and end with it.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/dining.h"
#include "lock/graph_latched.h"

namespace lockgraph::dining {

// With `@host`.
constexpr std::size_t kMaxFullPhilosopherBytes = kMaxLabelBytes + 1 + kMaxHostBytes;

// Each says whether it changed anything.
bool SeatPhilosopher(Session& session, std::string_view name, SiteRef site);
bool AddConflict(Session& session, std::string_view first, std::string_view second);

Appetite RequestMeal(Session& session, std::string_view name);
Appetite AwaitMeal(Session& session, std::string_view name, std::int64_t timeout_ns);
void ReleaseMeal(Session& session, std::string_view name);
void LeaveTable(Session& session, std::string_view name);

void CheckNobodySitsAt(const GraphLatched& latched, SiteRef site);
// "philosopher 'a' is eating", for one that is hungry or eating for this connection.
std::optional<std::string> DescribeOwnMeal(const GraphLatched& latched);

struct PhilosopherRow {
  std::string name;
  std::string site;
  Diner diner;
};
// This host cannot tell whether a fork that has left it has arrived.
enum class ForkPlace : std::uint8_t { kHeld, kOnItsWay, kOtherHost, kNotLaid };
struct ForkRow {
  std::int64_t edge = 0;
  std::string a;
  std::string b;
  // Whether `a` has the fork, or it is on its way there.
  bool with_a = false;
  ForkPlace place = ForkPlace::kHeld;
  // Known only in the first two places.
  bool dirty = false;
  bool requested = false;
};
struct DiningSnapshot {
  std::vector<PhilosopherRow> philosophers;
  std::vector<ForkRow> forks;
};
// Of everyone, or of one philosopher and its forks.
DiningSnapshot ReadDining(Session& session, std::optional<std::string_view> name, bool with_forks);

}  // namespace lockgraph::dining
