#include "protocol/codec.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <type_traits>
#include <utility>

#include "protocol/queue_format.h"
#include "protocol/wire.h"

namespace lockgraph::protocol {
namespace {

using Json = nlohmann::json;
using flat::Require;

struct DetectorFormat : QueueFormat {
  static constexpr int kVersion = wire::kVersion;

  using QueueFormat::Allows;
  static bool Allows(Method method) { return IsDetector(method); }

  template <typename Record>
  static auto Fields(Record& it) {
    using Type = std::remove_const_t<Record>;
    if constexpr (std::is_same_v<Type, WaitEdge>) {
      return std::tie(it.waiter, it.blocker, it.wait, it.blocking, it.site, it.hard);
    } else if constexpr (std::is_same_v<Type, PathEdge>) {
      return std::tie(it.edge, it.key, it.passed, it.since_us, it.name, it.for_permit);
    } else if constexpr (std::is_same_v<Type, RoundId>) {
      return std::tie(it.serial, it.origin);
    } else if constexpr (std::is_same_v<Type, Poll>) {
      return std::tie(it.round);
    } else if constexpr (std::is_same_v<Type, Report>) {
      return std::tie(it.round, it.queues);
    } else if constexpr (std::is_same_v<Type, Trail>) {
      return std::tie(it.round, it.path, it.home, it.branched, it.with_all, it.hops);
    } else if constexpr (std::is_same_v<Type, Retry>) {
      return std::tie(it.round, it.method, it.initiator);
    } else if constexpr (std::is_same_v<Type, Suspect>) {
      return std::tie(it.cycle, it.itinerary, it.pass, it.confirm, it.retry, it.branched, it.knot);
    } else if constexpr (std::is_same_v<Type, Visit>) {
      return std::tie(it.nodes, it.returned, it.retried, it.idle);
    } else if constexpr (std::is_same_v<Type, Gathering>) {
      return std::tie(it.round, it.awaited, it.reports, it.again, it.method);
    } else if constexpr (std::is_same_v<Type, DetectorState>) {
      return std::tie(it.last_serial, it.visits, it.gathering);
    } else {
      return QueueFormat::Fields(it);
    }
  }
};

template <typename Value>
std::string Pack(const Value& value) {
  return flat::Pack<DetectorFormat>(value);
}
template <typename Value>
Value Unpack(std::string_view bytes) {
  return flat::Unpack<DetectorFormat, Value>(bytes);
}

bool IsJoinedUp(const Path& path) {
  const auto gap = [](const PathEdge& left, const PathEdge& right) {
    return left.edge.blocker != right.edge.waiter;
  };
  return !path.empty() && std::ranges::adjacent_find(path, gap) == path.end();
}

// Writes JSON as it goes. Others wait for the graph latch meanwhile, and a tree would cost more
// than the search that it describes.
class BodyWriter {
 public:
  explicit BodyWriter(const Namer& names) : names_(names) {
    text_.reserve(512);
    text_ += '{';
  }

  void Node(std::string_view key, TxnId node) { Text(key, names_.node(node)); }

  void Links(const Path& path) {
    List("path", path, [&](const PathEdge& link) {
      Node("blocker", link.edge.blocker);
      Text("name", link.name);
      Text("site", names_.site(link.edge.site));
      Node("waiter", link.edge.waiter);
    });
  }

  // Queues rather than edges, of which a hot name has the square of its waiters.
  void Queues(const std::vector<Queue>& queues) {
    const auto write_entry = [&](const QueueEntry& entry) {
      Text("mode", Word(entry.mode));
      Node("txn", entry.node);
    };
    List("queues", queues, [&](const Queue& queue) {
      List("holders", queue.holders, write_entry);
      Text("name", queue.name);
      List("waiters", queue.waiters, write_entry);
    });
  }

  std::string Finish() { return std::move(text_ += '}'); }

 private:
  void Separate() {
    if (text_.back() != '{' && text_.back() != '[') text_ += ',';
  }

  void Key(std::string_view key) {
    Separate();
    text_.append(1, '"').append(key).append("\":");
  }

  void Text(std::string_view key, std::string_view value) {
    Key(key);
    const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
    if (std::ranges::all_of(value, is_plain)) {
      text_.append(1, '"').append(value).append(1, '"');
    } else {
      text_ += Json(value).dump(-1, ' ', false, Json::error_handler_t::replace);
    }
  }

  template <typename Items, typename WriteMembers>
  void List(std::string_view key, const Items& items, const WriteMembers& write_members) {
    Key(key);
    text_ += '[';
    for (const auto& item : items) {
      Separate();
      text_ += '{';
      write_members(item);
      text_ += '}';
    }
    text_ += ']';
  }

  const Namer& names_;
  std::string text_;
};

}  // namespace

Envelope Encode(const Message& message) {
  return {message.kind, message.source, message.target,
          std::visit([](const auto& body) { return Pack(body); }, message.body)};
}

Message Decode(const Envelope& envelope) {
  Require(IsDetectorKind(envelope.kind));
  Message message = {envelope.kind, envelope.source, envelope.target};
  if (envelope.kind == Kind::kPoll) {
    message.body = Unpack<Poll>(envelope.bytes);
  } else if (envelope.kind == Kind::kReport) {
    message.body = Unpack<Report>(envelope.bytes);
  } else if (envelope.kind == Kind::kRetry) {
    message.body = Unpack<Retry>(envelope.bytes);
  } else if (envelope.kind == Kind::kPath || envelope.kind == Kind::kProbe) {
    auto trail = Unpack<Trail>(envelope.bytes);
    Require(IsJoinedUp(trail.path));
    message.body = std::move(trail);
  } else {
    auto suspect = Unpack<Suspect>(envelope.bytes);
    const Path& cycle = suspect.cycle;
    Require(IsJoinedUp(cycle) && cycle.back().edge.blocker == cycle.front().edge.waiter &&
            !(suspect.pass && cycle.front().edge.hard));
    message.body = std::move(suspect);
  }
  return message;
}

std::string EncodeState(const DetectorState& state) { return Pack(state); }
DetectorState DecodeState(std::string_view bytes) { return Unpack<DetectorState>(bytes); }

std::string BodyJson(const Message& message, const Namer& names) {
  BodyWriter body(names);
  if (const auto* report = std::get_if<Report>(&message.body)) {
    body.Queues(report->queues);
  } else if (const auto* trail = std::get_if<Trail>(&message.body)) {
    body.Node("initiator", trail->path.front().edge.waiter);
    body.Links(trail->path);
    body.Node("receiver", trail->path.back().edge.blocker);
    body.Node("sender", trail->path.back().edge.waiter);
  } else if (const auto* suspect = std::get_if<Suspect>(&message.body)) {
    // Keys are in the order of the alphabet.
    const TxnId chosen = suspect->cycle.front().edge.waiter;
    if (suspect->pass) body.Node("passer", chosen);
    body.Links(suspect->cycle);
    if (!suspect->pass) body.Node("victim", chosen);
  } else if (const auto* retry = std::get_if<Retry>(&message.body);
             retry && retry->initiator != 0) {
    body.Node("initiator", retry->initiator);
  }
  return body.Finish();
}

}  // namespace lockgraph::protocol
