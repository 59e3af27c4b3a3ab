#include "table/events.h"

#include <algorithm>
#include <new>

#include "core/flat.h"
#include "table/blob.h"
#include "table/holder_index.h"
#include "table/txns.h"

namespace lockgraph::table {
namespace {

// Each kind may have a burst of events at once, and then one in each interval. A victim is recorded
// while others wait for its locks, so those kinds have the smaller burst.
constexpr std::int64_t kEventIntervalNs = 10 * os::kMillisecondNs;
constexpr std::int64_t BurstOf(EventKind kind) {
  return kind >= EventKind::kDeadlock && kind <= EventKind::kWounded ? 1000 : 5000;
}

constexpr std::size_t kMostBlockers = 16;
constexpr std::size_t kMostEventEdges = 256;
constexpr std::size_t kMostEventEdgeBytes = std::size_t{24} * 1024;
constexpr std::size_t kMostEventParties = 32;
constexpr std::size_t kMostEventMessageBytes = 2048;

bool AdmitEvent(const HistoryState& state, EventKind kind) {
  if (state.rows == 0) return false;
  const std::int64_t now_ns = os::MonotonicNs();
  std::int64_t& paid_until_ns = state.paid_until_ns.at(static_cast<std::size_t>(kind));
  const std::int64_t due_ns = std::max(paid_until_ns, now_ns) + kEventIntervalNs;
  if (due_ns - now_ns > BurstOf(kind) * kEventIntervalNs) {
    ++state.dropped;
    return false;
  }
  paid_until_ns = due_ns;
  return true;
}

void PlaceRecord(const GraphGuard& latched, std::string record, bool is_event) {
  const HistoryState& state = latched.header().history;
  const std::uint64_t room = history::RingBytesFor(std::min(state.rows.load(), history::kMaxRows));
  const std::size_t size = record.size();
  std::uint64_t offset =
      state.cursor.offset / history::kRecordAlignment * history::kRecordAlignment;
  if (offset > room - size) offset = 0;
  Actor& actor = latched;
  actor.unwritten.push_back({std::move(record), offset, state.placed + 1, is_event});
  state.cursor.offset = offset + size;
  ++state.placed;
}

class EventDraft {
 public:
  EventDraft(const GraphGuard& latched, EventKind kind, const Txn& txn)
      : latched_(latched), txn_(txn) {
    event.kind = kind;
    event.at_us = os::WallUs();
    event.txn = txn.name.view();
  }

  void SetLock(SiteId site, std::string_view name, Mode mode, std::int64_t waited_ns) {
    event.site = NameOfSite(site);
    event.name = name;
    event.mode = Word(mode);
    event.waited_us = std::max<std::int64_t>(waited_ns, 0) / os::kMicrosecondNs;
  }

  void SetLock(const Request& waiter) {
    const Resource& resource = latched_[waiter.resource];
    SetLock(resource.site, resource.name(), waiter.mode(),
            os::MonotonicNs() - latched_[waiter.wait].since_ns);
  }

  // The holders in its way, or else the first waiter that is.
  void AddBlockers(const Resource& resource, Mode mode, const Request* waiter) {
    std::size_t count = 0;
    for (const Request& hold : Holders(latched_, resource)) {
      if (hold.txn == latched_.RefOf(txn_) || !Conflicts(mode, hold.mode())) continue;
      if (++count > kMostBlockers) {
        event.abridged = true;
        return;
      }
      AddBlocker(resource, latched_[hold.txn]);
    }
    if (count != 0) return;
    if (const Request* ahead = FirstBlocker(latched_, resource, txn_, mode, waiter)) {
      AddBlocker(resource, latched_[ahead->txn]);
    }
  }

  void AddBlocker(const Resource& resource, const Txn& blocker) {
    AddEdge({event.txn, std::string(blocker.name.view()), NameOfSite(resource.site),
             std::string(resource.name())});
  }

  void AddEdge(Event::Edge edge) {
    if (HasRoom(edge, event.edges.size())) event.edges.push_back(std::move(edge));
  }

  void SetEdges(std::vector<Event::Edge> edges) {
    std::size_t count = 0;
    while (count < edges.size() && HasRoom(edges[count], count)) ++count;
    edges.resize(count);
    event.edges = std::move(edges);
  }

  // Returns its id.
  std::int64_t Place(bool txn_waits) {
    event.parties.reserve(std::min(event.edges.size() + 1, kMostEventParties));
    AddParty(txn_, txn_waits);
    std::string_view last;
    for (const Event::Edge& edge : event.edges) {
      if (event.parties.size() == kMostEventParties) break;
      if (edge.waiter != last) AddParty(edge.waiter);
      AddParty(edge.blocker);
      last = edge.blocker;
    }
    event.message.resize(std::min(event.message.size(), kMostEventMessageBytes));
    const HistoryCursor& cursor = latched_.header().history.cursor;
    event.id = cursor.last_id + 1;
    PlaceRecord(latched_, EncodeRecord(event), true);
    return latched_.header().history.cursor.last_id = event.id;
  }

  Event event;

 private:
  bool HasRoom(const Event::Edge& edge, std::size_t edges_before) {
    edge_bytes_ += edge.waiter.size() + edge.blocker.size() + edge.site.size() + edge.name.size();
    event.abridged |= edge_bytes_ > kMostEventEdgeBytes || edges_before == kMostEventEdges;
    return !event.abridged;
  }

  [[nodiscard]] std::string NameOfSite(SiteId site) const {
    return std::string(latched_.header().sites[site % kMaxSites].name.view());
  }

  void AddParty(std::string_view name) {
    const Txn* txn = event.parties.size() < kMostEventParties ? FindTxn(latched_, name) : nullptr;
    if (txn == nullptr) return;
    AddParty(*txn, !txn->waits.empty());
    for (const Txn& follower : FollowersOf(latched_, *txn)) {
      if (!follower.waits.empty()) AddParty(follower, true);
    }
  }

  void AddParty(const Txn& txn, bool waits) {
    if (event.parties.size() == kMostEventParties ||
        std::ranges::count(event.parties, txn.name.view(), &Event::Party::txn) != 0) {
      return;
    }
    Event::Party& party = event.parties.emplace_back();
    party.txn = txn.name.view();
    const Slot* slot = latched_.Find(txn.owner);
    if (slot == nullptr) return;
    party.pid = slot->pid;
    party.program = slot->program.view();
    party.label = slot->label.view();
    if (waits && txn.kind == TxnKind::kConnection) party.statement = slot->statement.view();
  }

  const GraphGuard& latched_;
  const Txn& txn_;
  std::size_t edge_bytes_ = 0;
};

// Returns the event's id, or 0 where it is not kept. `fill` says whether the transaction waits.
template <typename Fill>
std::int64_t NoteEvent(const GraphGuard& latched, EventKind kind, const Txn& txn, Fill&& fill) {
  const HistoryState& state = latched.header().history;
  if (!AdmitEvent(state, kind)) return 0;
  try {
    EventDraft draft(latched, kind, txn);
    return draft.Place(fill(draft));
  } catch (const std::bad_alloc&) {
    ++state.dropped;
    return 0;
  }
}

void NoteLongWait(const GraphGuard& latched, const Request& waiter, std::int64_t waited_ns,
                  WaitEnd end) {
  const Wait& wait = latched[waiter.wait];
  const bool is_new = wait.noted_ns == 0;
  wait.noted_ns = std::max<std::int64_t>(waited_ns, 1);
  if (is_new) {
    wait.event =
        NoteEvent(latched, EventKind::kLongWait, latched[waiter.txn], [&](EventDraft& draft) {
          const Resource& resource = latched[waiter.resource];
          draft.SetLock(waiter);
          draft.event.end = end;
          draft.AddBlockers(resource, waiter.mode(), &waiter);
          const Actor& actor = latched;
          if (draft.event.edges.empty() && actor.last_to_leave.resource == waiter.resource) {
            const Txn* left = FindTxn(latched, actor.last_to_leave.txn);
            if (left != nullptr) draft.AddBlocker(resource, *left);
          }
          return true;
        });
  } else if (wait.event != 0 && latched.header().history.rows != 0) {
    try {
      const history::Amendment news = {wait.event, waited_ns / os::kMicrosecondNs, end};
      PlaceRecord(latched, EncodeRecord(news), false);
    } catch (const std::bad_alloc&) {
      // The event stays, with the wait as far as it was known.
    }
  }
}

}  // namespace

void NoteAbort(const GraphGuard& latched, const Txn& txn, Cause cause, std::string_view message,
               const EdgeSource& path) {
  NoteEvent(latched, history::KindOfAbort(cause), txn, [&](EventDraft& draft) {
    Event& event = draft.event;
    event.message = Concat(event.txn, " ", message);
    if (path) draft.SetEdges(path(kMostEventEdges + 1));
    // Of several waits, the one on the path is the cause.
    const Request* shown = nullptr;
    for (const Wait& wait : WaitsOf(latched, txn)) {
      const Request& waiter = latched[wait.request];
      const Resource& resource = latched[waiter.resource];
      if (!path && !event.abridged) draft.AddBlockers(resource, waiter.mode(), &waiter);
      const bool is_cause = path && !event.edges.empty() && event.edges[0].name == resource.name();
      if (shown == nullptr || is_cause) shown = &waiter;
    }
    if (cause == Cause::kWounded && !event.edges.empty()) {
      event.site = event.edges[0].site;
      event.name = event.edges[0].name;
    } else if (shown != nullptr) {
      draft.SetLock(*shown);
    }
    // One that loses a deadlock with a reader waits for SQLite, and is in no queue.
    return shown != nullptr || cause == Cause::kDeadlock;
  });
}

void NoteOwnWait(const GraphGuard& latched, EventKind kind, const Key& key, Mode mode,
                 std::int64_t waited_ns, std::string_view message) {
  NoteEvent(latched, kind, latched.slot().txn, [&](EventDraft& draft) {
    draft.SetLock(key.site, key.name, mode, waited_ns);
    Latched(latched, key.partition.latch, [&] {
      const Resource* resource = FindResource(latched, key);
      if (resource != nullptr) draft.AddBlockers(*resource, mode, nullptr);
    });
    if (draft.event.edges.empty()) draft.event.message = message;
    return true;
  });
}

void PutOffEvent(const GraphGuard& latched) {
  Actor& actor = latched;
  const Blob& put_off = latched.header().history.put_off;
  if (put_off || actor.unwritten.size() != 1 || !actor.unwritten.front().is_event) return;
  try {
    const history::PlacedRecord& record = actor.unwritten.front();
    const std::string packed = flat::PackFields(record.offset, record.number, record.bytes);
    if (IfRoom(latched, [&] { WriteBlob(latched, put_off, packed); })) actor.unwritten.clear();
  } catch (const std::bad_alloc&) {
    // It is written at once.
  }
}

void TakeOverEvent(const GraphGuard& latched) {
  Actor& actor = latched;
  const HistoryState& state = latched.header().history;
  try {
    const std::string packed = ReadBlob(latched, state.put_off);
    history::PlacedRecord record = {.is_event = true};
    flat::UnpackFields(packed, record.offset, record.number, record.bytes);
    if (record.offset > history::RingBytesFor(history::kMaxRows)) latched.file().FailDamaged();
    actor.unwritten.push_back(std::move(record));
  } catch (const std::bad_alloc&) {
    ++state.dropped;
    state.MarkWritten(state.placed);
  }
  WriteBlob(latched, state.put_off, {});
}

bool IsLongWait(const Header& header, std::int64_t waited_ns) {
  const std::uint32_t long_wait_ms = header.history.long_wait_ms;
  return long_wait_ms != kNoWaitIsLong && waited_ns >= long_wait_ms * os::kMillisecondNs;
}

void NoteIfLong(const GraphGuard& latched, const Request& waiter) {
  const Wait& wait = latched[waiter.wait];
  const std::int64_t waited_ns = os::MonotonicNs() - wait.since_ns;
  // At each doubling, so that what is on record is at least half of the truth.
  if (waited_ns / 2 < wait.noted_ns || !IsLongWait(latched.header(), waited_ns)) return;
  NoteLongWait(latched, waiter, waited_ns, WaitEnd::kUnknown);
}

void NoteWaitEnding(const GraphGuard& latched, const Request& waiter, WaitEnd end) {
  const Wait& wait = latched[waiter.wait];
  const std::int64_t waited_ns = std::max<std::int64_t>(os::MonotonicNs() - wait.since_ns, 0);
  // As with the count of waits, one at another host is counted there.
  if (!waiter.mirror) {
    WaitHistogram& histogram = latched.header().wait_times;
    const std::int64_t waited_us = waited_ns / os::kMicrosecondNs;
    const auto bucket = std::ranges::lower_bound(kWaitBoundsUs, waited_us) - kWaitBoundsUs.begin();
    ++histogram.counts.at(static_cast<std::size_t>(bucket));
    histogram.total_us += waited_us;
  }
  if (wait.noted_ns != 0 || IsLongWait(latched.header(), waited_ns)) [[unlikely]] {
    NoteLongWait(latched, waiter, waited_ns, end);
  }
}

}  // namespace lockgraph::table
