#pragma once

// The queue rules on the records of one name. Unless it says otherwise, each function needs the
// name's partition latch, the transaction's latch to add or remove its requests, and the graph
// latch to change a name that has waiters.

#include <cstdint>
#include <span>
#include <string_view>

#include "core/queue.h"
#include "os/clock.h"
#include "table/holder_index.h"

namespace lockgraph::table {

// How far a request may go.
enum class Reach : std::uint8_t {
  // The caller does not have the graph latch, so names with waiters are left alone.
  kUncontended,
  kGrantOnly,
  kQueue,
  // Ahead of every waiter.
  kQueueFirst,
};

// A turn at one of SQLite's locks is granted parked, for this long. See lock/turns.h.
constexpr std::int64_t kTakeUpNs = 50 * os::kMillisecondNs;

enum class Outcome : std::uint8_t {
  kGranted,
  kQueued,
  kBlocked,
  kNeedsGraphLatch,
  kNeedsTokens,
  // The name is in use with another number of permits, or by only one side as a semaphore.
  kMismatch,
};

struct Answer {
  Outcome outcome = Outcome::kBlocked;
  // Whether it went ahead of a waiter, which may now wait for it.
  bool went_ahead = false;
  // Where granted or queued.
  const Request* request = nullptr;
};

// Of the requests for a name, either all are for permits of one semaphore, or none is.
Mode ModeInUse(Actor& actor, const Resource& resource);

// Rules 1 and 2. Each permit is a request of its own, and goes to the back of the queue.
Answer Ask(Actor& actor, const Txn& txn, const Key& key, Mode mode, Scope scope, Reach reach);

// For a name at another host: makes a mirror, which waits for Grant().
Answer AskHome(const GraphGuard& latched, const Txn& txn, const Key& key, Mode mode, Scope scope,
               Reach reach);
// Grants a waiting request, and checks no rule. Only a mirror is given its token.
void Grant(const GraphGuard& latched, const Request& request, Token token = 0);
// Gives up a waiting request on its owner's behalf where its deadline has passed, and says whether
// it did. The request stays in line until it is reaped.
bool GiveUpIfOverdue(const GraphGuard& latched, const Request& request);

struct PastGrant {
  Mode mode = Mode::kX;
  std::uint32_t count = 1;
  Token token = 0;
  std::int64_t since_us = 0;
  Scope scope = Scope::kTransaction;
};
// Puts back a hold that a named transaction had in an earlier file or at an earlier home, and
// checks no rule.
const Request& RestoreHold(Actor& actor, const Txn& txn, const Key& key, const PastGrant& grant);

// Makes a mirror an ordinary request, at a site that this host is about to serve.
void AdoptMirror(const GraphGuard& latched, const Request& request);
// Gives a hold the next token, as if it had been granted now. Returns false where there is none.
bool RenewToken(const GraphGuard& latched, const Request& hold);

// Gives a hold to another transaction, and checks no rule. It needs the latches of both.
void MoveHold(const GraphGuard& latched, const Request& hold, const Txn& heir);

// Removes a hold or a wait whatever its count. Returns its resource where others still wait for
// it, and the caller then owes them GrantWaiters().
const Resource* RemoveRequest(Actor& actor, const Request& request);

// Rule 3. A stopped site grants nothing, and an overdue request is not granted.
void GrantWaiters(const GraphGuard& latched, const Resource& resource);

// Puts the waiters in this order, marks those that were passed, and applies rule 3.
void ReorderWaiters(const GraphGuard& latched, const Resource& resource,
                    std::span<const RequestId> order);

// For a name with waiters, whose partition need not be latched.
Queue CopyQueue(const GraphGuard& latched, const Resource& resource);

inline std::int64_t WorkOf(const Txn& txn) {
  std::int64_t work = 0;
  return __builtin_add_overflow(txn.rank.work, txn.rank.rows - txn.rank.rows_at_start, &work)
             ? INT64_MAX
             : work;
}

}  // namespace lockgraph::table
