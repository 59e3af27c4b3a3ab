#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lock/space.h"
#include "table/actor.h"

namespace lockgraph::lock {

// A site as the caller named it. It may be gone by the time it is used, so the name goes along.
struct SiteRef {
  SiteId id = kLocalSite;
  std::string_view name = "local";
};

struct LockSpec {
  std::string_view name;
  SiteRef site;
  Mode mode = Mode::kX;
  Scope scope = Scope::kConnection;
  // For a turn that was lost through no fault of its holder: it queues ahead of every waiter.
  bool goes_first = false;
};

// See short_turns.h.
struct ShortTurn {
  // The `turn_ms` setting.
  std::int64_t length_ns = 0;
  std::int64_t ends_ns = 0;
  std::int64_t released_ns = 0;
  // The hold that it last kept. That is parked for as long as it is the slot's `given_up`.
  RequestId kept = 0;
};

// A base, so that the space is there before the actor and after it.
struct SpaceOwner {
  std::shared_ptr<Space> space;
};

// One connection in a space. Its own transaction lasts as long as it does.
class Session : public SpaceOwner, public table::Actor {
 public:
  [[nodiscard]] const table::Txn& own() const { return slot().txn; }

  // While set, queues that lose a request are noted here instead of being rescanned.
  std::optional<std::vector<std::pair<SiteId, std::string>>> postponed_grants;
  // While set, the names of deadlock victims are noted here.
  std::optional<std::vector<std::string>> victims;
  // The abort that the connection was last told of, until no SQL transaction is bound by it.
  std::optional<Error> reported_abort;
  void ForgetReportedAbort() {
    reported_abort.reset();
    own().abort.reported_cause = Cause::kNone;
  }
  // After aborts in quick succession: how long the connection pauses, and until when.
  std::int64_t pause_ns = 0;
  std::int64_t paused_until_ns = 0;
  ShortTurn turn;
  // Its last wait for a lock of its own was short enough to stay awake through.
  bool waited_briefly = false;
  // The SQL that the connection is running. It calls SQLite, so no latch may be held.
  std::function<std::string_view()> running_statement = [] { return std::string_view(); };
  // What a layer above keeps with this session.
  std::any attachment;

 protected:
  // See JoinedSession.
  Session(std::shared_ptr<Space> joined, table::Interrupted interrupted)
      : SpaceOwner{std::move(joined)}, Actor(space->file(), std::move(interrupted)) {}
  ~Session() = default;
};

// Sets an optional member of the session for one scope.
template <typename List>
class Collect {
 public:
  explicit Collect(std::optional<List>& list) : list_(list) { list_.emplace(); }
  ~Collect() { list_.reset(); }
  Collect(const Collect&) = delete;
  Collect& operator=(const Collect&) = delete;

  List Take() { return std::exchange(*list_, {}); }

 private:
  std::optional<List>& list_;
};

}  // namespace lockgraph::lock

// Every folder above speaks in these.
namespace lockgraph {

using lock::LockSpec;
using lock::Session;
using lock::SiteRef;
using table::Request;
using table::Resource;
using table::Slot;
using table::Stat;
using table::Txn;
using table::TxnKind;

}  // namespace lockgraph
