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

Json PathJson(const Path& path, const Namer& names) {
  Json links = Json::array();
  for (const PathEdge& link : path) {
    links.push_back({{"waiter", names.node(link.edge.waiter)},
                     {"blocker", names.node(link.edge.blocker)},
                     {"site", names.site(link.edge.site)},
                     {"name", link.name}});
  }
  return links;
}

// Queues rather than edges, of which a hot name has the square of its waiters.
Json QueuesJson(const std::vector<Queue>& queues, const Namer& names) {
  const auto entries = [&](const std::vector<QueueEntry>& all) {
    Json list = Json::array();
    for (const QueueEntry& entry : all) {
      list.push_back({{"txn", names.node(entry.node)}, {"mode", Word(entry.mode)}});
    }
    return list;
  };
  Json list = Json::array();
  for (const Queue& queue : queues) {
    list.push_back({{"name", queue.name},
                    {"holders", entries(queue.holders)},
                    {"waiters", entries(queue.waiters)}});
  }
  return list;
}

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
  Json body = Json::object();
  if (const auto* report = std::get_if<Report>(&message.body)) {
    body["queues"] = QueuesJson(report->queues, names);
  } else if (const auto* trail = std::get_if<Trail>(&message.body)) {
    body["initiator"] = names.node(trail->path.front().edge.waiter);
    body["sender"] = names.node(trail->path.back().edge.waiter);
    body["receiver"] = names.node(trail->path.back().edge.blocker);
    body["path"] = PathJson(trail->path, names);
  } else if (const auto* suspect = std::get_if<Suspect>(&message.body)) {
    body[suspect->pass ? "passer" : "victim"] = names.node(suspect->cycle.front().edge.waiter);
    body["path"] = PathJson(suspect->cycle, names);
  } else if (const auto* retry = std::get_if<Retry>(&message.body);
             retry && retry->initiator != 0) {
    body["initiator"] = names.node(retry->initiator);
  }
  return body.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace lockgraph::protocol
