#pragma once

// The pictures of all hosts. Each is of one instant, but not the same one.

#include <optional>
#include <string>
#include <vector>

#include "space/picture.h"

namespace lockgraph::space {

struct HostPicture {
  std::string host;
  // Empty where the host did not answer.
  std::optional<Picture> picture;
};

// Each has the locks or the queues of that host's own sites. This host comes first.
std::vector<HostPicture> GatherPictures(Session& session, Parts part);

// This host's answer.
std::string PackOwnPicture(Session& session, Parts part);

}  // namespace lockgraph::space
