#pragma once

// The bridge's own topics: what a hub such as Home Assistant sends and is told.

#include <map>
#include <string>
#include <vector>

#include "bridge/devices_file.h"
#include "bridge/hub_settings.h"
#include "bridge/table.h"

namespace lockgraph::bridge {

class Hub {
 public:
  Hub(HubSettings settings, const std::vector<DeviceSpec>& devices);

  [[nodiscard]] std::vector<std::string> RequestFilters() const;
  [[nodiscard]] bool IsRequest(const std::string& topic) const;
  // Returns the answer. Raises `invalid`, `unknown_state` or `interlock`, having changed nothing.
  [[nodiscard]] Message Serve(const Message& request, Table& table) const;
  [[nodiscard]] Message Refusal(const Message& request, const Error& error) const;

  [[nodiscard]] Message Status(bool is_online) const;
  [[nodiscard]] Message Counts(std::int64_t malformed, std::int64_t refused) const;
  [[nodiscard]] Message Availability(const DeviceSpec& device, bool is_online) const;
  [[nodiscard]] Message State(const DeviceSpec& device, int channel, bool is_on) const;
  [[nodiscard]] Messages Discovery(const DeviceSpec& device) const;

 private:
  [[nodiscard]] std::string Stem(const DeviceSpec& device) const;
  [[nodiscard]] std::string ServeSet(const Message& request, Table& table) const;

  HubSettings settings_;
  std::map<std::string, const DeviceSpec*, std::less<>> by_level_;
};

}  // namespace lockgraph::bridge
