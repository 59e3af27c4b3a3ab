#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "space/space.h"
#include "table/actor.h"

namespace lockgraph::space {

using table::Request;
using table::Resource;
using table::Slot;
using table::Stat;
using table::Txn;
using table::TxnKind;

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

struct AgentMemory;

// A base, so that the space is there before the actor and after it.
struct SpaceOwner {
  std::shared_ptr<Space> space;
};

// One connection in a space. Its own transaction lasts as long as it does.
class Session : public SpaceOwner, public table::Actor {
 public:
  Session(std::shared_ptr<Space> joined, table::Interrupted interrupted,
          std::int64_t patience_ns = table::kLatchPatienceNs);
  // Ends its transactions. In a forked child it leaves them to the parent.
  ~Session();

  [[nodiscard]] const Txn& own() const { return slot().txn; }

  // While set, queues that lose a request are noted here instead of being rescanned.
  std::optional<std::vector<std::pair<SiteId, std::string>>> postponed_grants;
  // While set, the names of deadlock victims are noted here.
  std::optional<std::vector<std::string>> victims;
  // The abort that the connection was last told of, until no SQL transaction is bound by it.
  std::optional<Error> told_abort;
  void ForgetToldAbort() {
    told_abort.reset();
    own().told_cause = Cause::kNone;
  }
  // After aborts in quick succession: how long the connection pauses, and until when.
  std::int64_t pause_ns = 0;
  std::int64_t paused_until_ns = 0;
  // Set in the agent's session alone.
  AgentMemory* agent = nullptr;
};

// Finishes what a connection that died or failed under the graph latch left undone.
void Settle(Session& session);

// Concludes a prepare or a resolution whose process died or failed in it. See prepared.h.
void RepairTransit(Session& session);

// Runs `body` under the graph latch, which guards everything that has to do with waiting. Never
// call into SQLite from it.
template <typename Body>
auto UnderGraphLatch(Session& session, Body&& body) {
  struct Wake {
    Session& session;
    ~Wake() { session.WakeSleepers(); }
  } wake{session};
  const table::Header& header = session.header();
  if (header.transit_txn != 0) [[unlikely]] {
    RepairTransit(session);
  }
  return table::Latched(session, header.graph_latch, [&] {
    try {
      if (header.unsettled) Settle(session);
      return body();
    } catch (const Error& error) {
      // These can strike between any two steps. The others are refusals, made before the first.
      const Cause cause = error.cause();
      if (cause == Cause::kTimeout || cause == Cause::kInterrupted || cause == Cause::kIo) {
        header.unsettled = true;
      }
      throw;
    } catch (...) {
      header.unsettled = true;
      throw;
    }
  });
}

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

}  // namespace lockgraph::space
