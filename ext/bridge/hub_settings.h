#pragma once

#include <string>

namespace lockgraph::bridge {

struct HubSettings {
  std::string prefix = "lockgraph";
  std::string discovery_prefix = "homeassistant";
  bool no_discovery = false;
};

}  // namespace lockgraph::bridge
