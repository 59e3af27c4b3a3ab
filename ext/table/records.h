#pragma once

// The records in the side file. They hold offsets, never pointers, and each says which latch
// guards it. Fields change only through Actor::Set, so that a death can be undone; the exceptions
// are `mutable`, and any value that a death leaves in them is safe.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "core/error.h"
#include "core/flag.h"
#include "core/ids.h"
#include "core/limits.h"
#include "core/mode.h"
#include "core/policy.h"

namespace lockgraph::table {

template <typename Record>
struct Ref {
  std::uint32_t offset = 0;

  explicit operator bool() const { return offset != 0; }
  bool operator==(const Ref&) const = default;
};

// The first record's `prev` is the last one, and the last one's `next` is null.
template <typename Record>
struct Links {
  Ref<Record> prev;
  Ref<Record> next;
};

template <typename Record>
struct List {
  Ref<Record> first;

  [[nodiscard]] bool empty() const { return !first; }
};

template <typename Record>
struct HashLink {
  Ref<Record> next;
  std::uint32_t hash = 0;
};

template <std::size_t kCapacity>
struct ShortText {
  std::uint32_t size = 0;
  std::array<char, kCapacity> bytes{};

  [[nodiscard]] std::string_view view() const {
    return {bytes.data(), std::min<std::size_t>(size, kCapacity)};
  }
  // Cuts a longer text.
  void Assign(std::string_view text) {
    size = static_cast<std::uint32_t>(text.copy(bytes.data(), kCapacity));
  }
  static ShortText Of(std::string_view text) {
    ShortText result;
    result.Assign(text);
    return result;
  }
};
using Label = ShortText<kMaxLabelBytes>;

// Bytes of any length, as a chain of chunks. Guarded by the graph latch.
struct Chunk {
  Ref<Chunk> next;
  std::uint32_t size = 0;
};
using Blob = Ref<Chunk>;

// Byte strings in order of arrival. Guarded by the graph latch.
struct JournalEntry {
  Links<JournalEntry> links;
  std::int64_t id = 0;
  Blob bytes;
  std::uint32_t size = 0;
};
struct Journal {
  List<JournalEntry> entries;
  std::uint32_t count = 0;
  std::uint64_t total_bytes = 0;
  std::int64_t last_id = 0;
};

constexpr std::size_t kMessageKinds = 16;

// Messages between sites. Guarded by the graph latch.
struct Mailboxes {
  // Those that are pending. An entry's id is its message's.
  Journal for_detectors;
  Journal for_others;
  Journal recent;
  mutable std::int64_t last_id = 0;
  mutable std::array<std::int64_t, kMessageKinds> sent{};
};

// What the detectors keep between calls. Guarded by the graph latch.
struct DetectorMemory {
  std::array<Blob, kMaxSites> states;
  mutable Flag has_states = false;
  // A message or a state found no room.
  mutable Flag lost_some = false;
  mutable std::uint64_t last_round = 0;
  // Rises whenever there may be edges that the rounds so far have not seen.
  mutable std::uint64_t epoch = 0;
  // When the search that is under way began, and its messages since its last victim.
  mutable std::int64_t began_ns = 0;
  mutable std::int64_t messages = 0;
  // When the first wait began that the centralized detector has yet to collect, or 0.
  mutable std::int64_t uncollected_ns = 0;
};

// Holds the number of the slot that has it, counted from 1, or 0.
struct Latch {
  mutable std::atomic<std::uint32_t> holder;
};

struct Mirror;
// A value that one connection writes under no latch, while others may be reading it.
template <typename T>
class Gauge {
 public:
  Gauge& operator=(T value) {
    std::atomic_ref(value_).store(value, std::memory_order_relaxed);
    return *this;
  }
  operator T() const { return std::atomic_ref(value_).load(std::memory_order_relaxed); }

 private:
  mutable T value_{};
};

struct Request;
struct Slot;
struct Txn;

// A name at a site, followed by the name's bytes. It exists while it has requests. Its partition's
// latch guards it; one with waiters changes only under the graph latch as well, so that the graph
// latch alone holds the whole wait-for graph still.
struct Resource {
  HashLink<Resource> by_name;
  List<Request> holders;
  List<Request> waiters;
  Links<Resource> contended;
  SiteId site = kLocalSite;
  std::uint16_t name_size = 0;
  // A semaphore's holders but one, so that a sole hold need not keep the count.
  std::uint16_t further_permits = 0;

  [[nodiscard]] std::string_view name() const {
    return {reinterpret_cast<const char*>(this + 1),
            std::min<std::size_t>(name_size, kMaxNameBytes)};
  }
};

// What a request has while it waits. Guarded by the graph latch.
struct Wait {
  Links<Wait> of_txn;
  Ref<Request> request;
  Flag passed = false;
  VictimKey key;
  // A blocking call's request is not granted after this time, as its process may be stopped. 0
  // where there is no such time.
  mutable std::int64_t deadline_ns = 0;
  std::int64_t since_ns = 0;
  // Once it is long: how much of it the history has, and its id there unless it was dropped.
  mutable std::int64_t noted_ns = 0;
  mutable std::int64_t event = 0;
};

// One transaction's holds, or its wait, in one mode and scope. Guarded as its resource is, except
// that `of_txn` goes with the transaction.
struct Request {
  Ref<Resource> resource;
  Ref<Txn> txn;
  Links<Request> in_queue;
  Links<Request> of_txn;
  std::uint32_t count = 1;
  // Null once granted.
  Ref<Wait> wait;
  RequestId id = 0;
  Token token = 0;
  std::int64_t since_us = 0;
  Mode stored_mode = Mode::kX;
  Scope scope = Scope::kConnection;
  // It is an IndexedRequest.
  Flag is_indexed = false;
  // Set for a lock at another host. Such a request changes only under the graph latch.
  Ref<Mirror> mirror;

  // Any value is safe, even one that damage has left.
  [[nodiscard]] Mode mode() const { return stored_mode; }
};
static_assert(sizeof(Resource) == 32 && sizeof(Request) == 64);

using ModeCounts = std::array<std::uint32_t, kModeCount>;

// A request for a name that already has several. See holder_index.h.
struct IndexedRequest : Request {
  // Guarded by the partition's latch alone.
  HashLink<IndexedRequest> by_owner;
  // Only in the last of the name's holders: its indexed holds in each mode.
  ModeCounts holds{};
};

constexpr std::size_t kScopeCount = static_cast<std::size_t>(Scope::kFileLock) + 1;

enum class TxnKind : std::uint8_t { kConnection, kNamed };

// What is left to do to a transaction. It takes many steps, so it is noted for whoever repairs.
enum class Cleanup : std::uint8_t { kNone, kDropWaits, kDropAll, kRestart, kEnd, kRefuseWaiters };

// How far a named transaction is in two-phase commit. It is on disk from kPrepared on.
enum class Phase : std::uint8_t { kOpen, kPreparing, kPrepared, kInDoubt };

// The parts of a transaction, by subject. The graph latch guards them, except that a connection
// changes what is marked (own) under its slot's latch alone.

// What victim policies and prevention compare.
struct TxnRank {
  Timestamp timestamp = 0;     // (own)
  std::uint32_t restarts = 0;  // (own)
  std::int64_t work = 0;       // (own)
  mutable std::int64_t since_us = 0;
  mutable std::int64_t rows_at_start = 0;
  mutable Gauge<std::int64_t> rows;
  std::int64_t priority = 0;
};

struct TxnAbort {
  // A connection's clears once it has been reported.
  Cause cause = Cause::kNone;  // (own)
  // The one that was reported, while its SQL transaction is still open. Only for the tables.
  mutable Gauge<Cause> reported_cause;
  // A connection was aborted since it last held nothing, so it keeps its timestamp.
  Flag retrying = false;  // (own)
  // Its SQL commit can no longer be refused, so a kill must leave it its holds until that ends.
  Flag committing = false;  // (own)
  Blob detail;
};

// Its place in the wait-for graph.
struct TxnNode {
  SiteId home = kNoSite;  // (own)
  // False only where nobody can be waiting for it, so that it cannot be on a cycle.
  mutable Flag may_block_others = false;
  // The transaction that it counts as, where that is another.
  Ref<Txn> leader;
  List<Txn> followers;
  // DetectorMemory::epoch when a round last began from all of its waits.
  mutable std::uint64_t searched_in = 0;
};

struct TxnLease {
  // 0 without one.
  std::int64_t ttl_ns = 0;
  std::int64_t expires_ns = 0;
};

struct TxnTwoPhase {
  Phase phase = Phase::kOpen;
  Blob note;
  // Its queued requests that were refused for a holder in doubt.
  Journal refusals;
};

struct TxnRemote {
  std::uint32_t mirror_count = 0;
  std::uint32_t locks_elsewhere = 0;
  // Another host for a proxy, which then lasts by that host's lease.
  HostId host = kThisHost;
  Flag has_news = false;
  // While a proxy waits here, its host knows of no other wait.
  Flag sole_wait = false;
  // It keeps the prepared locks that etcd has for a host that is not known here.
  Flag is_stand_in = false;
  // One more than the restarts that it had when it began to prepare locks at failover sites.
  std::uint32_t preparing_attempt = 0;
  // The twophase::FailoverDigest() of the locks that etcd has for it.
  std::uint64_t recorded_digest = 0;
};

struct Txn {
  // For each scope, oldest first.
  std::array<List<Request>, kScopeCount> requests;  // (own)
  std::uint32_t request_count = 0;                  // (own)
  TxnAbort abort;
  TxnRank rank;
  TxnNode graph;
  TxnRemote remote;
  TxnLease lease;
  TxnTwoPhase two_phase;

  TxnId id = 0;
  TxnKind kind = TxnKind::kNamed;
  Cleanup cleanup = Cleanup::kNone;
  List<Wait> waits;
  std::uint32_t wait_count = 0;
  // The connection that it ends with. A named one is in that slot's `named`, or with no such
  // connection in the header's `detached`.
  Ref<Slot> owner;
  // The connection to wake when one of its waits ends.
  Ref<Slot> sleeper;

  HashLink<Txn> by_id;
  HashLink<Txn> by_name;
  Links<Txn> of_space;
  Links<Txn> of_owner;
  Links<Txn> of_leader;
  Links<Txn> with_news;
  Label name;
};

struct UndoEntry {
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
  std::uint64_t old_bytes = 0;
};

// Values of Slot::process, besides the number of the process that uses or repairs the slot.
constexpr std::uint64_t kFreeSlot = 0;
constexpr std::uint64_t kAbandonedSlot = 1;
constexpr std::uint64_t kFirstProcess = 2;

// Where a connection sleeps. `wakeups` rises by 2 with each ring, and is odd while someone sleeps.
struct Futex {
  mutable std::atomic<std::uint32_t> wakeups;
};

// A switch_set() that waits for another connection to commit it. Its `state` says whose turn it is
// to use the rest; see sqlite/switches/set_board.h.
struct PostedSet {
  mutable std::atomic<std::uint64_t> state;
  mutable std::int64_t posted_ns = 0;
  mutable std::int32_t synchronous = 0;
  mutable std::int32_t channel = 0;
  mutable Flag is_on = false;
  mutable std::uint32_t desired_mask = 0;
  mutable ShortText<92> device;
};

// One connection's place in the file.
struct alignas(64) Slot {
  mutable std::atomic<std::uint64_t> process;
  Futex futex;
  // It has the turn to write, and waits for a process outside the queue to let go.
  mutable Gauge<std::uint8_t> awaits_outsider;
  // It sleeps on Sleepers::bell in place of its own futex.
  mutable AtomicFlag is_at_bell;
  // The last wait that was granted, so that the waiter need take no latch to learn its token.
  mutable std::atomic<RequestId> granted;
  mutable std::atomic<Token> granted_token;
  // A request that the connection gave up on but could not reach; anyone may remove it.
  mutable std::atomic<RequestId> given_up;
  // Where that is a parked turn, others leave it until then, as the connection may take it up
  // again.
  mutable std::atomic<std::int64_t> parked_until_ns;
  // The database files that it is reading, as a Bloom filter. See deadlock/readers.h.
  mutable Gauge<std::uint64_t> files_read;
  // The file whose readers it waits for, in the same form, or 0.
  mutable Gauge<std::uint64_t> awaits_readers;

  alignas(64) Latch latch;
  mutable std::atomic<std::uint32_t> undo_count;
  // While it is listed in Sleepers: the transaction that it waits with, and when its nap ends.
  mutable std::atomic<TxnId> awaited;
  mutable std::atomic<std::int64_t> awake_by_ns;
  // Its id is 0 while the slot has no connection.
  Txn txn;

  // Guarded by the graph latch.
  List<Txn> named;
  std::int32_t pid = 0;
  ShortText<60> program;
  Label label;
  // The SQL in which it last began to wait, without bound values.
  mutable ShortText<508> statement;

  // The old values of the step that the connection is in the middle of.
  mutable std::array<UndoEntry, 84> undo;

  alignas(64) PostedSet posted_set;
};

}  // namespace lockgraph::table
