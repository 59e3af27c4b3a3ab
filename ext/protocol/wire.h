#pragma once

// What the agents of different hosts say to each other. A packet is one NATS message. Frames are
// packets that carry a Channel, and letters travel in that channel, in order and exactly once.
//
// A request's *origin* is the host of its transaction, and its *home* is the host of its site.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "core/error.h"
#include "core/mode.h"
#include "core/policy.h"
#include "protocol/envelope.h"

namespace lockgraph::protocol::wire {

// Rises with any change to this file, or to the format of an envelope's bytes.
constexpr int kVersion = 2;

// Each agent tells all the others, now and then.
struct Hello {
  std::string host;
  // Drawn once for each database, and once for each run of the agent.
  std::uint64_t space = 0;
  std::uint64_t run = 0;
  std::int64_t started_us = 0;
  // It is still waiting to hear whether anyone objects.
  bool joining = false;
  // The low byte of its timestamps.
  std::uint8_t stamp = 0;
  std::vector<std::string> sites;
  std::string version;
  // No token that it has given out is higher.
  Token token_ceiling = 0;

  static auto Fields(auto& it) {
    return std::tie(it.host, it.space, it.run, it.started_us, it.joining, it.stamp, it.sites,
                    it.version, it.token_ceiling);
  }
};

// That run of an agent claims what belongs to another, and must stop.
struct Objection {
  std::uint64_t run = 0;
  std::string reason;
  // The objector's database, and the sites in dispute.
  std::uint64_t space = 0;
  std::vector<std::string> sites;
  // When they were moved away from the other, or 0 where they were not.
  std::int64_t moved_us = 0;

  static auto Fields(auto& it) {
    return std::tie(it.run, it.reason, it.space, it.sites, it.moved_us);
  }
};

struct Frame {
  std::string host;
  // The two ends of the channel.
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  // The sender's clock, and the receiver's in the newest frame that the sender has accepted.
  std::int64_t clock_ns = 0;
  std::int64_t echo_ns = 0;
  // How long past that frame the sender keeps the receiver's locks.
  std::int64_t lease_ns = 0;
  // The place of `bytes` in the sender's stream, and how much it has of the receiver's.
  std::uint64_t offset = 0;
  std::uint64_t received = 0;
  std::string bytes;
  bool last = false;
  Timestamp newest_timestamp = 0;

  static auto Fields(auto& it) {
    return std::tie(it.host, it.from, it.to, it.clock_ns, it.echo_ns, it.lease_ns, it.offset,
                    it.received, it.bytes, it.last, it.newest_timestamp);
  }
};

using Packet = std::variant<Hello, Objection, Frame>;

// Every site that the sender knows, by the numbers that its envelopes use.
struct SiteList {
  struct Entry {
    SiteId id = 0;
    std::string host;
    std::string name;
    bool up = false;
    bool fails_over = false;

    bool operator==(const Entry&) const = default;
    static auto Fields(auto& it) { return std::tie(it.id, it.host, it.name, it.up, it.fails_over); }
  };
  std::vector<Entry> sites;

  static auto Fields(auto& it) { return std::tie(it.sites); }
};

struct Identity {
  TxnId id = 0;
  std::string name;
  VictimKey key;

  static auto Fields(auto& it) { return std::tie(it.id, it.name, it.key); }
};

// To the home. `request` is the origin's number, which later letters use.
struct Ask {
  RequestId request = 0;
  Identity txn;
  // Who it counts as in the graph.
  Identity node;
  std::string site;
  std::string name;
  Mode mode = Mode::kX;
  Scope scope = Scope::kConnection;
  bool may_queue = true;
  // The node has no other request anywhere, so nobody can be waiting for it.
  bool alone = false;
  Method method = Method::kEdgeChasing;
  VictimPolicy victim = VictimPolicy::kYoungest;
  // The node waits for nothing else, until a Regroup says otherwise.
  bool sole_wait = false;
  // At a failover site: the epoch of its home, and when the wait began or the hold was granted.
  std::int64_t epoch = 0;
  std::int64_t since_us = 0;
  // Only in a Reclaim, for a hold.
  Token token = 0;

  static auto Fields(auto& it) {
    return std::tie(it.request, it.txn, it.node, it.site, it.name, it.mode, it.scope, it.may_queue,
                    it.alone, it.method, it.victim, it.sole_wait, it.epoch, it.since_us, it.token);
  }
};

// To the home of a failover site, first of all in each channel, epoch and membership: these are
// all of the origin's holds and waits there.
struct Reclaim {
  std::string site;
  std::int64_t epoch = 0;
  std::int64_t membership = 0;
  std::vector<Ask> requests;

  static auto Fields(auto& it) { return std::tie(it.site, it.epoch, it.membership, it.requests); }
};

// To the origin: granted with a token, refused with a cause, or with neither not granted yet.
struct AskResult {
  RequestId request = 0;
  Token token = 0;
  Cause cause = Cause::kNone;
  // The error's text, or who is in the way.
  std::string detail;
  // The Ask's.
  std::int64_t epoch = 0;

  static auto Fields(auto& it) {
    return std::tie(it.request, it.token, it.cause, it.detail, it.epoch);
  }
};

// To the home: the request is over, granted or not.
struct Drop {
  RequestId request = 0;

  static auto Fields(auto& it) { return std::tie(it.request); }
};

// To the home: the transaction now counts as another node, or has more than its sole wait.
struct Regroup {
  TxnId txn = 0;
  Identity node;

  static auto Fields(auto& it) { return std::tie(it.txn, it.node); }
};

// To the origin, which alone may take a transaction's holds.
struct AbortNotice {
  TxnId txn = 0;
  Cause cause = Cause::kDeadlock;
  std::string detail;
  // A late notice does nothing: one of these requests must still be there.
  std::vector<RequestId> requests;
  // A repeated wound, which only ends a wait.
  bool only_if_waiting = false;

  static auto Fields(auto& it) {
    return std::tie(it.txn, it.cause, it.detail, it.requests, it.only_if_waiting);
  }
};

// To the origin: the home keeps prepared locks for this transaction, and wants to hear its Fate.
struct Keeping {
  TxnId txn = 0;

  static auto Fields(auto& it) { return std::tie(it.txn); }
};

// To the home: the prepared transaction has ended, or else is in doubt.
struct Fate {
  TxnId txn = 0;
  bool ended = false;
  bool committed = false;
  // One more than its restarts, where it is open. That attempt has not ended, and the home may have
  // learned of its prepare from etcd before this arrives.
  std::uint32_t live_attempt = 0;

  static auto Fields(auto& it) { return std::tie(it.txn, it.ended, it.committed, it.live_attempt); }
};

// A message of the detectors.
struct Mail {
  Kind kind = Kind::kPoll;
  SiteId source = kLocalSite;
  SiteId target = kLocalSite;
  std::string bytes;
  // Of the transactions in it, as `name@host`.
  std::map<TxnId, std::string> names;

  static auto Fields(auto& it) {
    return std::tie(it.kind, it.source, it.target, it.bytes, it.names);
  }
};

// All that one half of a philosophers' edge has to tell its twin. See handshake.h.
struct EdgeReport {
  std::string sender;
  std::string receiver;
  // Where the sender sits, and whether it was named first.
  std::string site;
  bool first = false;
  // Drawn once for each side file, so a new one has forgotten every seat.
  std::uint64_t table = 0;
  // The ids of the two halves, each 0 where it is not known.
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  // The sender has no such half, and the rest says nothing.
  bool gone = false;
  // The round of its offer, or 0 with none, and the rank that it offers.
  std::int64_t round = 0;
  std::int64_t clock = 0;
  std::int64_t seat = 0;
  // Its latest note in that round, unless `move` is 0.
  bool asks = false;
  std::int64_t move = 0;
  std::int64_t note_clock = 0;

  static auto Fields(auto& it) {
    return std::tie(it.sender, it.receiver, it.site, it.first, it.table, it.from, it.to, it.gone,
                    it.round, it.clock, it.seat, it.asks, it.move, it.note_clock);
  }
};

// Begin a round of detection from the node's waits, or with 0 from every wait.
struct Search {
  Method method = Method::kPathPushing;
  TxnId node = 0;
  // How often the rounds that led to this one have crossed from host to host.
  std::uint32_t hops = 0;

  static auto Fields(auto& it) { return std::tie(it.method, it.node, it.hops); }
};

enum class Topic : std::uint8_t {
  // Nothing, so the reply says that all earlier letters have been acted on.
  kNothing,
  // Is the site free to be added, as a failover site where `number` is 1? The reply has the moves
  // that it has been through.
  kClaim,
  // Does the token `number` on `text` at the site still stand?
  kCheck,
  // Prepare the transaction, with the note `text`.
  kPrepare,
  // Commit the transaction where `number` is 1, else roll it back.
  kResolve,
  // A snapshot of the parts `number`.
  kSnapshot,
  // Where does the philosopher `text` sit? The reply has its site and EdgeReport::table, or else 0.
  kSeat,
  // Kill the transaction `text`, in the name of `site`. The reply has the number of its holds.
  kKill,
  // Forget the host `text`.
  kForget,
  // These three go to the asker's own agent, and it replies once etcd has the change. Add or remove
  // a failover site, and record the transaction's locks at such sites with the note `text`.
  kAddFailover,
  kRemoveFailover,
  kRecord,
};

// What a connection asks of other hosts and waits for.
struct Question {
  std::int64_t id = 0;
  Topic topic = Topic::kNothing;
  TxnId txn = 0;
  std::int64_t number = 0;
  std::string site;
  std::string text;

  static auto Fields(auto& it) {
    return std::tie(it.id, it.topic, it.txn, it.number, it.site, it.text);
  }
};

struct Reply {
  std::int64_t id = 0;
  Cause cause = Cause::kNone;
  std::int64_t number = 0;
  // The error's text, or a snapshot.
  std::string bytes;

  static auto Fields(auto& it) { return std::tie(it.id, it.cause, it.number, it.bytes); }
};

using Letter = std::variant<SiteList, Ask, AskResult, Drop, Regroup, AbortNotice, Keeping, Fate,
                            Mail, Search, Question, Reply, EdgeReport, Reclaim>;

// Decoding raises `invalid` for anything that encoding could not have made.
std::string EncodePacket(const Packet& packet);
Packet DecodePacket(std::string_view bytes);
std::string EncodeLetter(const Letter& letter);
Letter DecodeLetter(std::string_view bytes);

}  // namespace lockgraph::protocol::wire

namespace lockgraph {
namespace wire = protocol::wire;
}  // namespace lockgraph
