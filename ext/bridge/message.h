#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace lockgraph::bridge {

struct Message {
  std::string topic;
  std::string payload;
  // One that arrives so was kept by the broker, and may be of any age.
  bool retained = false;
};
using Messages = std::vector<Message>;

using Log = std::function<void(std::string_view event)>;

}  // namespace lockgraph::bridge
