#include "space/moving.h"

#include "dining/dining.h"
#include "lock/graph_latch.h"
#include "lock/reaper.h"
#include "lock/sites.h"
#include "lock/sql_transaction.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

void CheckMayLeave(const GraphLatched& latched) {
  constexpr std::string_view kRefusal = " cannot change its space while ";
  const Txn& own = latched.own();
  if (const Request* hold = table::RequestsOf(latched, own).First()) {
    const Resource& resource = latched[hold->resource];
    Fail(Cause::kInvalid, own.name.view(), kRefusal, "it holds ",
         DescribeLock(latched, resource.site, resource.name()), "; first ",
         hold->scope == Scope::kConnection ? "call lock_release_all()" : "COMMIT or ROLLBACK");
  }
  if (const Txn* named = table::NamedTxnsOf(latched, &latched.slot()).First()) {
    Fail(Cause::kInvalid, own.name.view(), kRefusal, "its transaction ", Quote(named->name.view()),
         " lasts; first call lock_commit() or lock_rollback()");
  }
  if (const auto meal = dining::DescribeOwnMeal(latched)) {
    Fail(Cause::kInvalid, own.name.view(), kRefusal, "its ", *meal,
         "; first call dining_release() or dining_leave()");
  }
}

}  // namespace

std::unique_ptr<lock::JoinedSession> MoveSession(Session& old, std::shared_ptr<lock::Space> to) {
  TakeBackGivenUp(old);
  // An abort must not be left behind unheard.
  CheckMayCommit(old);
  UnderGraphLatch(old, CheckMayLeave);
  auto moved = std::make_unique<lock::JoinedSession>(std::move(to), old.interrupted());
  moved->running_statement = old.running_statement;
  moved->turn.length_ns = old.turn.length_ns;
  UnderGraphLatch(*moved, [&](const GraphLatched& latched) {
    latched.Set(latched.own().rank.priority, old.own().rank.priority);
    latched.Set(latched.slot().label, old.slot().label);
  });
  return moved;
}

}  // namespace lockgraph::space
