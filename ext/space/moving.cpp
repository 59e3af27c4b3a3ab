#include "space/moving.h"

#include "space/acquire.h"
#include "space/dining.h"
#include "space/sites.h"
#include "space/sql_transaction.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

void CheckMayLeave(Session& session) {
  constexpr std::string_view kRefusal = " cannot change its space while ";
  const Txn& own = session.own();
  if (const Request* hold = table::RequestsOf(session, own).First()) {
    const Resource& resource = session[hold->resource];
    Fail(Cause::kInvalid, own.name.view(), kRefusal, "it holds ",
         DescribeLock(session, resource.site, resource.name()), "; first ",
         hold->scope == Scope::kConnection ? "call lock_release_all()" : "COMMIT or ROLLBACK");
  }
  if (const Txn* named = table::NamedTxnsOf(session, &session.slot()).First()) {
    Fail(Cause::kInvalid, own.name.view(), kRefusal, "its transaction ", Quote(named->name.view()),
         " lasts; first call lock_commit() or lock_rollback()");
  }
  if (const auto meal = DescribeOwnMeal(session)) {
    Fail(Cause::kInvalid, own.name.view(), kRefusal, "its ", *meal,
         "; first call dining_release() or dining_leave()");
  }
}

}  // namespace

std::unique_ptr<Session> MoveSession(Session& old, std::shared_ptr<Space> to) {
  TakeBackGivenUp(old);
  // An abort must not be left behind unheard.
  CheckMayCommit(old);
  UnderGraphLatch(old, [&] { CheckMayLeave(old); });
  auto moved = std::make_unique<Session>(std::move(to), old.interrupted());
  UnderGraphLatch(*moved, [&] {
    moved->Set(moved->own().priority, old.own().priority);
    moved->Set(moved->slot().label, old.slot().label);
  });
  return moved;
}

}  // namespace lockgraph::space
