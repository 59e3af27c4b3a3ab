#pragma once

// The side file: the header, then a slot for each connection, then pages of records. Only the
// parts in use have disk blocks.
//
// Latches are taken in this order: graph, slots, partitions, pages. Only the holder of the graph
// latch takes more than one slot or partition.

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>

#include "os/boot.h"
#include "table/cluster.h"
#include "table/history_state.h"
#include "table/records.h"

namespace lockgraph::table {

// Rises with any change to a record or to the header.
constexpr std::uint32_t kLayoutVersion = 2;
constexpr std::array<char, 12> kMagic = {"lockgraph\r\n"};

constexpr std::uint32_t kPartitions = 64;

// Records come in multiples of kGrain. A page holds records of one size for one arena.
constexpr std::uint32_t kGrain = 16;
constexpr std::uint32_t kMaxRecordBytes = sizeof(Resource) + kMaxNameBytes;
// Small, as each partition has a page open for each size, and `max_mb = 1` must have enough. With
// its head a page is an odd number of cache lines, so that pages spread over the sets of the cache.
constexpr std::uint32_t kPageRoom = 34 * 64;
static_assert(kPageRoom >= 2 * kMaxRecordBytes);

struct alignas(64) Page {
  // Written as one field, as every allocation changes all three.
  struct Use {
    std::uint16_t first_free = 0;
    std::uint16_t untouched = 0;
    std::uint32_t records = 0;
  };
  Use use;
  Links<Page> links;
};
constexpr std::uint32_t kPageBytes = sizeof(Page) + kPageRoom;

// For each size of record, the pages that have room.
struct Arena {
  std::array<List<Page>, kMaxRecordBytes / kGrain + 1> open_pages;
};

// A linear hash table: it grows a bucket at a time, so that no step is long.
constexpr std::uint32_t kSegmentBuckets = 512;
template <typename Record>
constexpr std::uint32_t kMostSegments = 512;
// Each partition has two tables, and the header has no room for two of the full size.
template <>
inline constexpr std::uint32_t kMostSegments<IndexedRequest> = 128;
template <typename Record>
struct HashTable {
  struct Segment {
    std::array<Ref<Record>, kSegmentBuckets> buckets;
  };
  std::uint32_t size = 0;
  // 0 until the first segment exists.
  std::uint32_t bucket_count = 0;
  std::array<Ref<Segment>, kMostSegments<Record>> segments;
};

struct alignas(64) Partition {
  Latch latch;
  // Both start at the token floor. Each request takes at most one token, so while `requests` stays
  // below the ceiling a grant never has to wait for the disk.
  mutable std::int64_t requests = 0;
  mutable Token last_token = 0;
  // The records of the last sole hold, kept for the next: a resource and its one holder.
  Ref<Resource> spare;
  HashTable<Resource> resources;
  Arena arena;
  HashTable<IndexedRequest> indexed;
};

struct Philosopher;
struct Half;
struct RemoteEdge;
// What is left to do to a philosopher's halves. It takes a step for each.
enum class Update : std::uint8_t { kSendDue, kReseat, kLeave };

// Guarded by the graph latch.
struct Dining {
  List<Philosopher> philosophers;
  // Halves with a note that the mailbox has yet to take.
  List<Half> outbox;
  // The one whose update is under way. After a death the next caller finishes it.
  Ref<Philosopher> busy;
  Update update = Update::kSendDue;
  HashTable<Philosopher> by_name;
  HashTable<Half> halves;
  // Edges to other hosts, and those of them, live or not, that the agent has yet to report.
  List<RemoteEdge> remote_edges;
  List<RemoteEdge> remote_news;
  HashTable<RemoteEdge> remote_by_names;
};

// The last two are on other hosts. A gateway stands for a host's `local`, and has no locks here.
enum class SiteState : std::uint8_t { kAbsent, kUp, kDown, kRemote, kGateway };

// Changes under the graph latch and every partition's, so that either is enough to read it.
struct Site {
  SiteState state = SiteState::kAbsent;
  HostId host = kThisHost;
  // As its host last told.
  mutable Flag up_there = false;
  Label name;
  // etcd says which host serves it. While none does, it is remote and its host is this one.
  Flag fails_over = false;
};

// Guarded by the graph latch.
struct Settings {
  Method method = Method::kEdgeChasing;
  VictimPolicy victim = VictimPolicy::kYoungest;
  SiteId coordinator = kNoSite;
  std::uint32_t collect_ms = 0;
  // The connections that set `detect = manual`, `delivery = manual` and `confirm = 0`.
  Ref<Slot> manual_detect;
  Ref<Slot> manual_delivery;
  Ref<Slot> unconfirmed;
};

enum class Stat : std::uint8_t {
  kWaits,
  kTimeouts,
  kDeadlocks,
  kPhantoms,
  kReorders,
  kDied,
  kWounded,
  kKilled,
  kLeasesLost,
  kReaped,
};
constexpr auto kStatWords =
    std::to_array<std::string_view>({"waits", "timeouts", "deadlocks", "phantoms", "reorders",
                                     "died", "wounded", "killed", "leases_lost", "reaped"});

// Counts that a fresh layout takes over from the one before.
struct Totals {
  std::array<std::int64_t, kStatWords.size()> stats{};
  std::int64_t requests = 0;
  std::int64_t history_dropped = 0;
};

// Sets of switches that share a commit; see sqlite/switches/set_board.h.
struct SharedCommits {
  // Until then, or until it is 0 again, a committer is on its way.
  mutable std::atomic<std::int64_t> committer_until_ns;
  mutable std::atomic<std::uint32_t> futex;
  // A bit for each slot that may have a set posted.
  mutable std::array<std::atomic<std::uint64_t>, kMaxConnections / 64> posted;
  // The batch whose members have yet to be told its outcome, or 0.
  mutable std::atomic<std::uint64_t> open_batch;
  mutable Gauge<std::uint8_t> had_members;
  // Guarded by SQLite's write lock.
  mutable std::uint64_t batches = 0;
  mutable std::int64_t witness_device = 0;
  mutable std::int64_t witness_saved_us = 0;
};

// Connections whose wait has outlasted a tick; see lock/watch.h. It is all hints, under no latch.
struct Sleepers {
  // The watcher sleeps on this; see os/death_watch.h.
  mutable std::atomic<std::uint32_t> bell;
  // The number of its slot, counted from 1, or 0.
  mutable std::atomic<std::uint32_t> watcher;
  // Until then someone naps for longer than a tick, and relies on the watcher.
  mutable std::atomic<std::int64_t> slow_until_ns;
  // A bit for each slot.
  mutable std::array<std::atomic<std::uint64_t>, kMaxConnections / 64> listed;
};

// The start of the file. It stays the same in every version.
struct Signature {
  std::array<char, 12> magic{};
  std::uint32_t version = 0;

  bool operator==(const Signature& other) const {
    return std::memcmp(this, &other, sizeof other) == 0;
  }
};
constexpr Signature kSignature = {kMagic, kLayoutVersion};

// The low bits of a transaction's id count up. The high bits are drawn when the file is laid out,
// which tells hosts apart.
constexpr int kSerialBits = 40;
constexpr std::uint64_t SerialOf(TxnId id) { return id & ((TxnId{1} << kSerialBits) - 1); }

struct Header {
  // Fixed while anyone uses the file.
  Signature signature;
  std::uint64_t hash_seed = 0;
  ShortText<36> boot_id;
  Flag boot_id_from_kernel;
  os::Instant laid_out;

  // Where the partitions' counts of tokens start, and the setting that raises it.
  // They change under the graph latch and every partition's.
  mutable Token token_floor = 0;
  mutable Token token_floor_setting = 0;

  // Change rarely, under no latch.
  mutable std::atomic<Token> token_ceiling;
  mutable std::atomic<std::uint64_t> last_process;
  mutable std::atomic<std::uint32_t> slot_count;
  mutable std::atomic<std::uint32_t> max_mb;
  mutable std::atomic<std::int64_t> repairs;
  // Someone stopped between two steps, so grants, clean-ups and detection may be owed.
  mutable AtomicFlag unsettled;
  // The transaction on its way into or out of the durable file, and the process that moves it.
  mutable std::atomic<TxnId> phase_change_txn;
  mutable std::atomic<std::uint64_t> phase_change_process;

  mutable std::atomic<std::uint64_t> site_changes;

  alignas(64) mutable std::atomic<Timestamp> last_timestamp;
  // More than 1 in a cluster, where each host has its own remainder.
  mutable Timestamp timestamp_step = 1;
  // Senders sleep on this in switch_next(). The lowest bit says that one is listening.
  mutable std::atomic<std::uint32_t> switch_futex;

  alignas(64) Latch pages_latch;
  List<Page> free_pages;
  std::uint32_t pages_made = 0;
  std::uint32_t pages_used = 0;
  mutable std::uint32_t pages_allocated = 0;

  alignas(64) Latch graph_latch;
  List<Resource> contended;
  std::uint32_t contended_count = 0;
  mutable std::uint64_t last_wait = 0;
  Settings settings;
  std::array<std::int64_t, kStatWords.size()> stats{};
  TxnId last_txn = 0;
  List<Txn> txns;
  List<Txn> detached;
  // Those in any phase but kOpen.
  std::uint32_t prepared_count = 0;
  // No lease runs past this, so until then the file is kept though no process has it open.
  std::int64_t lease_horizon_ns = 0;
  // A blob on its way in or out.
  Blob scratch;
  Journal deadlocks;
  HistoryState history;
  Totals earlier;
  // Also those of earlier layouts.
  mutable WaitHistogram wait_times;
  Dining dining;
  Mailboxes mail;
  DetectorMemory searches;
  // How many of the contended names each site has.
  std::array<std::uint32_t, kMaxSites> contended_at{};
  HashTable<Txn> txns_by_id;
  HashTable<Txn> txns_by_name;
  Arena arena;

  std::array<Partition, kPartitions> partitions;
  std::array<Site, kMaxSites> sites;
  alignas(64) Cluster cluster;
  alignas(64) SharedCommits shared_commits;
  alignas(64) Sleepers sleepers;
};

// The counts of this layout of the side file, added to those of the earlier ones. In a file that
// is in use it needs the graph latch and every partition's.
inline Totals TotalsOf(const Header& header) {
  Totals totals = header.earlier;
  for (std::size_t index = 0; index < totals.stats.size(); ++index) {
    totals.stats.at(index) += header.stats.at(index);
  }
  for (const Partition& partition : header.partitions) {
    totals.requests += partition.requests - header.token_floor;
  }
  totals.history_dropped += header.history.dropped;
  return totals;
}

constexpr std::uint32_t kSlotsOffset = 256 * 1024;
constexpr std::uint32_t kSlotBytes = 2688;
constexpr std::uint32_t kPagesOffset = kSlotsOffset + kMaxConnections * kSlotBytes;
// The file always reaches this far past its last page, so that reading a whole record at any
// offset within the pages is safe, even where damage supplied the offset.
constexpr std::uint32_t kTailBytes = kPageBytes;
constexpr std::size_t kMappedBytes =
    kPagesOffset + (std::size_t{kMaxSideFileMb} << 20) + kTailBytes;

static_assert(sizeof(Header) <= kSlotsOffset && sizeof(Slot) <= kSlotBytes);
static_assert(sizeof(HashTable<Txn>::Segment) <= kPageRoom && kPageBytes / 64 % 2 == 1);

}  // namespace lockgraph::table
