// The format is one flat MessagePack array of unsigned integers and byte strings: the version, then
// the fields in the order given below, each collection after its size. With no nesting, hostile
// input cannot exhaust the parser's stack.

#include "protocol/codec.h"

#include <algorithm>
#include <deque>
#include <nlohmann/json.hpp>
#include <type_traits>
#include <utility>

#include "core/error.h"

namespace lockgraph::protocol {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t kFormatVersion = 1;

template <typename Record>
auto Fields(Record& it) {
  using Type = std::remove_const_t<Record>;
  if constexpr (std::is_same_v<Type, VictimKey>) {
    return std::tie(it.timestamp, it.priority, it.work, it.locks, it.restarts);
  } else if constexpr (std::is_same_v<Type, QueueEntry>) {
    return std::tie(it.id, it.txn, it.node, it.mode, it.home, it.key, it.passed, it.since_us);
  } else if constexpr (std::is_same_v<Type, Queue>) {
    return std::tie(it.site, it.name, it.holders, it.waiters);
  } else if constexpr (std::is_same_v<Type, WaitEdge>) {
    return std::tie(it.waiter, it.blocker, it.wait, it.blocking, it.site, it.hard);
  } else if constexpr (std::is_same_v<Type, Link>) {
    return std::tie(it.edge, it.key, it.passed, it.since_us, it.name);
  } else if constexpr (std::is_same_v<Type, RoundId>) {
    return std::tie(it.serial, it.origin);
  } else if constexpr (std::is_same_v<Type, Poll>) {
    return std::tie(it.round);
  } else if constexpr (std::is_same_v<Type, Report>) {
    return std::tie(it.round, it.queues);
  } else if constexpr (std::is_same_v<Type, Trail>) {
    return std::tie(it.round, it.path, it.home, it.branched);
  } else if constexpr (std::is_same_v<Type, Retry>) {
    return std::tie(it.round, it.method, it.initiator);
  } else if constexpr (std::is_same_v<Type, Suspect>) {
    return std::tie(it.cycle, it.itinerary, it.pass, it.confirm, it.retry, it.branched);
  } else if constexpr (std::is_same_v<Type, Visit>) {
    return std::tie(it.nodes, it.returned, it.retried, it.idle);
  } else if constexpr (std::is_same_v<Type, Gathering>) {
    return std::tie(it.round, it.awaited, it.reports, it.again);
  } else if constexpr (std::is_same_v<Type, SiteState>) {
    return std::tie(it.last_serial, it.visits, it.gathering);
  } else {
    return std::tie(it.first, it.second);
  }
}

void Require(bool sound) {
  if (!sound) Fail(Cause::kInvalid, "a detector's message is malformed, or of another version");
}

template <typename Value>
void Write(Json& out, const Value& value) {
  if constexpr (std::is_scalar_v<Value>) {
    out.push_back(static_cast<std::uint64_t>(value));
  } else if constexpr (std::is_same_v<Value, std::string>) {
    out.push_back(Json::binary({value.begin(), value.end()}));
  } else if constexpr (requires { value.size(); }) {
    Write(out, value.size());
    for (const auto& item : value) Write(out, item);
  } else {
    std::apply([&](const auto&... fields) { (Write(out, fields), ...); }, Fields(value));
  }
}

template <typename Value>
std::string Pack(const Value& value) {
  Json out = Json::array({kFormatVersion});
  Write(out, value);
  std::string bytes;
  Json::to_msgpack(out, bytes);
  return bytes;
}

class Unpacker : public Json::json_sax_t {
 public:
  template <typename Value>
  static Value Unpack(std::string_view bytes) {
    Unpacker in;
    Require(Json::sax_parse(bytes, &in, Json::input_format_t::msgpack));
    Require(in.Take<std::uint64_t>() == kFormatVersion);
    Value value;
    in.Read(value);
    Require(in.items_.empty());
    return value;
  }

  bool start_array(std::size_t /*size*/) override { return !std::exchange(begun_, true); }
  bool end_array() override { return true; }
  bool number_unsigned(std::uint64_t number) override {
    items_.emplace_back(number);
    return true;
  }
  bool binary(Json::binary_t& bytes) override {
    items_.emplace_back(std::string(bytes.begin(), bytes.end()));
    return true;
  }
  bool null() override { return false; }
  bool boolean(bool /*value*/) override { return false; }
  bool number_integer(std::int64_t /*value*/) override { return false; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return false; }
  bool string(std::string& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return false; }
  bool key(std::string& /*value*/) override { return false; }
  bool end_object() override { return false; }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  template <typename Item>
  Item Take() {
    Require(!items_.empty() && std::holds_alternative<Item>(items_.front()));
    Item item = std::get<Item>(std::move(items_.front()));
    items_.pop_front();
    return item;
  }

  template <typename Value>
  void Read(Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      const auto number = Take<std::uint64_t>();
      value = static_cast<Value>(number);
      Require(static_cast<std::uint64_t>(value) == number);
      if constexpr (std::is_same_v<Value, Mode>) Require(value <= Mode::kX);
      if constexpr (std::is_same_v<Value, Method>) Require(IsDetector(value));
    } else if constexpr (std::is_same_v<Value, std::string>) {
      value = Take<std::string>();
    } else if constexpr (requires { typename Value::mapped_type; }) {
      ReadItems<std::pair<typename Value::key_type, typename Value::mapped_type>>(value);
    } else if constexpr (requires { value.size(); }) {
      ReadItems<typename Value::value_type>(value);
    } else {
      std::apply([&](auto&... fields) { (Read(fields), ...); }, Fields(value));
    }
  }

  template <typename Item, typename Collection>
  void ReadItems(Collection& collection) {
    for (auto left = Take<std::uint64_t>(); left > 0; --left) {
      Item item{};
      Read(item);
      collection.insert(collection.end(), std::move(item));
    }
  }

  bool begun_ = false;
  std::deque<std::variant<std::uint64_t, std::string>> items_;
};

bool IsJoinedUp(const Path& path) {
  const auto gap = [](const Link& left, const Link& right) {
    return left.edge.blocker != right.edge.waiter;
  };
  return !path.empty() && std::ranges::adjacent_find(path, gap) == path.end();
}

Json PathJson(const Path& path, const Namer& names) {
  Json links = Json::array();
  for (const Link& link : path) {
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
    message.body = Unpacker::Unpack<Poll>(envelope.bytes);
  } else if (envelope.kind == Kind::kReport) {
    message.body = Unpacker::Unpack<Report>(envelope.bytes);
  } else if (envelope.kind == Kind::kRetry) {
    message.body = Unpacker::Unpack<Retry>(envelope.bytes);
  } else if (envelope.kind == Kind::kPath || envelope.kind == Kind::kProbe) {
    auto trail = Unpacker::Unpack<Trail>(envelope.bytes);
    Require(IsJoinedUp(trail.path));
    message.body = std::move(trail);
  } else {
    auto suspect = Unpacker::Unpack<Suspect>(envelope.bytes);
    const Path& cycle = suspect.cycle;
    Require(IsJoinedUp(cycle) && cycle.back().edge.blocker == cycle.front().edge.waiter &&
            !(suspect.pass && cycle.front().edge.hard));
    message.body = std::move(suspect);
  }
  return message;
}

std::string EncodeState(const SiteState& state) { return Pack(state); }
SiteState DecodeState(std::string_view bytes) { return Unpacker::Unpack<SiteState>(bytes); }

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
