#pragma once

// Passes what the broker brings to the table, and makes the messages that follow from it.
//
// A device is offline in the table while there is no broker, while a will says so, and from when
// it is asked for its state until it answers. One that does not answer is given a second.

#include <optional>
#include <set>
#include <unordered_map>

#include "bridge/broker.h"
#include "bridge/hub.h"
#include "bridge/table.h"

namespace lockgraph::bridge {

class Router {
 public:
  Router(const std::vector<DeviceSpec>& devices, const Hub& hub, Table& table, Log log);

  [[nodiscard]] std::vector<std::string> Filters() const;
  void Handle(const Event& event);
  // Takes the commands that are due and commits. Only then may the messages go out.
  Messages Finish();
  // How long there is nothing to do, unless something happens.
  [[nodiscard]] std::int64_t IdleNs() const;
  [[nodiscard]] Messages Farewell() const;

 private:
  struct Link {
    const DeviceSpec& spec;
    // The will topics that last said offline.
    std::set<std::string> wills;
    bool is_online = false;
    // The channels that it has reported since it was asked.
    Mask answered = 0;
    std::int64_t patience_ns = 0;
    std::int64_t alarm_ns = 0;
    // What the hub has been told on this connection.
    Reading shown;
    std::optional<bool> shown_online;
  };
  struct Route {
    Link* link;
    bool is_will;
  };

  void Greet();
  void Hear(const Message& message);
  void HearWill(Link& link, const Message& message);
  void HearReport(Link& link, const Message& message);
  void HearRequest(const Message& message);
  void Complain(std::int64_t& count, const Message& message, const Error& error);

  void Ask(Link& link, std::int64_t patience_ns);
  void SetAlarm(Link& link, std::int64_t alarm_ns);
  void RingAlarms();
  void SetOnline(Link& link, bool is_online);
  void ShowAvailability(Link& link, bool is_online);
  void ShowState(Link& link);
  void TakeCommands();

  const Hub& hub_;
  Table& table_;
  Log log_;
  std::map<std::string, Link> links_;
  std::unordered_map<std::string, std::vector<Route>> routes_;
  std::set<std::pair<std::int64_t, Link*>> alarms_;

  // Commands and questions go out ahead of what is for the hub.
  Messages to_devices_;
  Messages to_hub_;
  std::optional<std::int64_t> next_due_us_;

  std::int64_t malformed_ = 0;
  std::int64_t refused_ = 0;
  bool counts_changed_ = false;
  std::int64_t quiet_until_ns_ = 0;
  int complaints_ = 0;
};

}  // namespace lockgraph::bridge
