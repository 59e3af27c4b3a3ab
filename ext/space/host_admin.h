#pragma once

// The hosts that a space knows: listing them, and forgetting one.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lock/session.h"

namespace lockgraph::space {

struct HostRow {
  std::string name;
  bool up = false;
  // Microseconds since 1970, or 0 where no agent saw it happen.
  std::int64_t since_us = 0;
  // Empty until its agent has been heard.
  std::string version;
  std::vector<std::string> sites;
};

// This host comes first, and is up while it has an agent.
std::vector<HostRow> ReadHosts(Session& session);

// Has this host and those within reach forget one that is lost for good, with its sites.
void ForgetHost(Session& session, std::string_view name);
// Does nothing where it is not known.
void ForgetHostHere(Session& session, std::string_view name);

}  // namespace lockgraph::space
