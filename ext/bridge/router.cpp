#include "bridge/router.h"

#include <algorithm>

#include "bridge/payload.h"
#include "os/clock.h"
#include "sqlite/switches/access.h"

namespace lockgraph::bridge {
namespace {

constexpr std::int64_t kFirstPatienceNs = os::kSecondNs;
constexpr std::int64_t kLongestPatienceNs = 300 * os::kSecondNs;
constexpr int kComplaintsInASecond = 10;

// Calls `refused` where the table or a reader refuses the step, which has then changed nothing.
template <typename Step, typename Refused>
void UnlessRefused(Step&& step, Refused&& refused) {
  try {
    step();
  } catch (const Error& error) {
    if (!sqlite::IsRefusal(error)) throw;
    refused(error);
  }
}

void RequireWhole(const Message& message) {
  if (message.payload.size() > Broker::kMaxPayloadBytes) Fail(Cause::kInvalid, "it is over 1 MB");
}

}  // namespace

Router::Router(const std::vector<DeviceSpec>& devices, const Hub& hub, Table& table, Log log)
    : hub_(hub), table_(table), log_(std::move(log)) {
  for (const DeviceSpec& device : devices) {
    Link* const link = &links_.emplace(device.name, Link{device}).first->second;
    for (const std::string& topic : device.dialect->ReportTopics())
      routes_[topic].push_back({link, false});
    for (const std::string& topic : device.dialect->WillTopics())
      routes_[topic].push_back({link, true});
  }
}

std::vector<std::string> Router::Filters() const {
  std::vector<std::string> filters = hub_.RequestFilters();
  filters.push_back(hub_.Status(true).topic);
  for (const auto& route : routes_) filters.push_back(route.first);
  return filters;
}

void Router::Handle(const Event& event) {
  if (event.kind == Event::Kind::kMessage) return Hear(event.message);
  if (event.kind == Event::Kind::kConnected) return Greet();
  for (auto& [name, link] : links_) {
    SetAlarm(link, 0);
    SetOnline(link, false);
  }
  to_devices_.clear();
  to_hub_.clear();
}

// The broker may have lost all that it kept, and the devices may have changed meanwhile.
void Router::Greet() {
  for (auto& [name, link] : links_) {
    link.wills.clear();
    link.shown = {};
    link.shown_online.reset();
    std::ranges::move(hub_.Discovery(link.spec), std::back_inserter(to_hub_));
    ShowState(link);
    Ask(link, kFirstPatienceNs);
  }
  to_hub_.push_back(hub_.Status(true));
  counts_changed_ = true;
}

void Router::Hear(const Message& message) {
  const auto found = routes_.find(message.topic);
  if (found == routes_.end()) return HearRequest(message);
  // That is how a retained message is cleared.
  if (message.payload.empty()) return;
  UnlessRefused(
      [&] {
        RequireWhole(message);
        for (const Route& route : found->second) {
          route.is_will ? HearWill(*route.link, message) : HearReport(*route.link, message);
        }
      },
      [&](const Error& error) { Complain(malformed_, message, error); });
}

void Router::HearWill(Link& link, const Message& message) {
  if (!ReadWill(message.payload)) {
    if (link.wills.empty()) log_(Concat(Quote(link.spec.name), " is offline"));
    link.wills.insert(message.topic);
    SetAlarm(link, 0);
    SetOnline(link, false);
    return ShowAvailability(link, false);
  }
  const bool was_away = link.wills.erase(message.topic) != 0;
  // One that restarts quickly says that it is online with no will in between.
  if (!link.wills.empty() || (message.retained && !was_away)) return;
  if (was_away) log_(Concat(Quote(link.spec.name), " is back"));
  SetOnline(link, false);
  Ask(link, kFirstPatienceNs);
}

void Router::HearReport(Link& link, const Message& message) {
  Reading reading = link.spec.dialect->Read(message);
  if (message.retained) {
    // The table lets what it hears from an offline device confirm nothing and override nothing.
    // Only a whole mask needs such a guess, unless nothing is known at all.
    if (link.is_online) return;
    if (link.spec.dialect->TakesChannels()) reading.channels &= ~link.shown.channels;
    reading.seq.reset();
  } else if (reading.channels != 0 && link.wills.empty()) {
    link.answered |= reading.channels;
    SetOnline(link, true);
  }
  if (reading.channels == 0) return;

  const std::string& name = link.spec.name;
  if (reading.seq) {
    table_.Call("switch_report(?, ?, ?)", name, reading.mask, *reading.seq);
  } else if (reading.channels == switches::AllOf(link.spec.channels)) {
    table_.Call("switch_report(?, ?)", name, reading.mask);
  } else {
    for (const int channel : OffsThenOns({.mask = reading.mask, .changed = reading.channels})) {
      const bool is_on = (reading.mask & BitOf(channel)) != 0;
      table_.Call("switch_report_channel(?, ?, ?)", name, channel, is_on ? 1 : 0);
    }
  }
  ShowState(link);
}

void Router::HearRequest(const Message& message) {
  if (message.topic == hub_.Status(true).topic) {
    // The will of an earlier connection can come after this one's greeting.
    const bool is_denied = !message.retained && message.payload == hub_.Status(false).payload;
    if (is_denied) to_hub_.push_back(hub_.Status(true));
    return;
  }
  if (!hub_.IsRequest(message.topic) || message.payload.empty()) return;
  UnlessRefused(
      [&] {
        RequireWhole(message);
        to_hub_.push_back(hub_.Serve(message, table_));
      },
      [&](const Error& error) {
        to_hub_.push_back(hub_.Refusal(message, error));
        Complain(refused_, message, error);
      });
}

void Router::Complain(std::int64_t& count, const Message& message, const Error& error) {
  ++count;
  counts_changed_ = true;
  if (os::MonotonicNs() >= quiet_until_ns_) {
    quiet_until_ns_ = os::DeadlineAfter(os::kSecondNs);
    complaints_ = 0;
  }
  if (complaints_ == kComplaintsInASecond) return;
  ++complaints_;
  log_(Concat("ignored a message on ", Quote(message.topic), ": ", error.detail()));
}

void Router::Ask(Link& link, std::int64_t patience_ns) {
  std::ranges::move(link.spec.dialect->Ask(), std::back_inserter(to_devices_));
  link.patience_ns = patience_ns;
  SetAlarm(link, os::DeadlineAfter(patience_ns));
}

// 0 is none.
void Router::SetAlarm(Link& link, std::int64_t alarm_ns) {
  alarms_.erase({link.alarm_ns, &link});
  link.alarm_ns = alarm_ns;
  if (alarm_ns != 0) alarms_.emplace(alarm_ns, &link);
}

void Router::RingAlarms() {
  while (!alarms_.empty() && alarms_.begin()->first <= os::MonotonicNs()) {
    Link& link = *alarms_.begin()->second;
    SetAlarm(link, 0);
    // Some say nothing until they are operated.
    SetOnline(link, true);
    if (link.answered == switches::AllOf(link.spec.channels)) continue;
    if (link.patience_ns == kFirstPatienceNs) {
      log_(Concat(Quote(link.spec.name), " has not given the state of every channel"));
    }
    Ask(link, std::min(2 * link.patience_ns, kLongestPatienceNs));
  }
}

void Router::SetOnline(Link& link, bool is_online) {
  if (!is_online) link.answered = 0;
  if (link.is_online == is_online) return;
  link.is_online = is_online;
  // Someone may have removed it from the table.
  UnlessRefused([&] { table_.Call("switch_online(?, ?)", link.spec.name, is_online ? 1 : 0); },
                [&](const Error& error) { log_(error.detail()); });
  if (is_online) ShowAvailability(link, true);
}

void Router::ShowAvailability(Link& link, bool is_online) {
  if (std::exchange(link.shown_online, is_online) == is_online) return;
  to_hub_.push_back(hub_.Availability(link.spec, is_online));
}

void Router::ShowState(Link& link) {
  const Reading now = table_.Reported(link.spec.name);
  const Mask news = now.channels & (~link.shown.channels | (now.mask ^ link.shown.mask));
  for (const int channel : OffsThenOns({.mask = now.mask, .changed = news})) {
    to_hub_.push_back(hub_.State(link.spec, channel, (now.mask & BitOf(channel)) != 0));
  }
  link.shown = now;
}

void Router::TakeCommands() {
  const auto ours = [&](const std::string& name) {
    const auto found = links_.find(name);
    return found != links_.end() && found->second.is_online;
  };
  const Table::Agenda agenda = table_.Due(ours);
  for (const std::string& name : agenda.due) {
    const DeviceSpec& device = links_.at(name).spec;
    std::optional<Order> order;
    UnlessRefused([&] { order = table_.Take(name); },
                  [&](const Error& error) { log_(error.detail()); });
    if (!order) continue;
    order->changed &= switches::AllOf(device.channels);
    std::ranges::move(device.dialect->Command(*order), std::back_inserter(to_devices_));
  }
  next_due_us_ = agenda.due.empty() ? agenda.next_us : 0;
}

Messages Router::Finish() {
  RingAlarms();
  TakeCommands();
  table_.Commit();
  if (std::exchange(counts_changed_, false)) to_hub_.push_back(hub_.Counts(malformed_, refused_));
  std::ranges::move(to_hub_, std::back_inserter(to_devices_));
  to_hub_.clear();
  return std::exchange(to_devices_, {});
}

std::int64_t Router::IdleNs() const {
  std::int64_t idle_ns =
      alarms_.empty() ? os::kForeverNs : alarms_.begin()->first - os::MonotonicNs();
  if (!next_due_us_) return idle_ns;
  const std::int64_t idle_us =
      std::clamp<std::int64_t>(*next_due_us_ - sqlite::SwitchClockUs(), 0, INT32_MAX);
  return std::min(idle_ns, idle_us * os::kMicrosecondNs);
}

Messages Router::Farewell() const {
  Messages messages = {hub_.Status(false)};
  // The next bridge's file may lack some of them.
  for (const auto& [name, link] : links_) messages.push_back(hub_.Availability(link.spec, false));
  return messages;
}

}  // namespace lockgraph::bridge
