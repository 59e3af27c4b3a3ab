#pragma once

#include <cstddef>
#include <string>

#include "protocol/codec.h"

namespace lockgraph::protocol {

// A copy of a message that is only good for showing, without `omitted` of its links or requests.
struct Abridged {
  Message message;
  std::size_t omitted = 0;
};

// Keeps at most `most` of them, which is at least 2. A path keeps its start and its last link.
Abridged Abridge(const Message& message, std::size_t most);

std::string BodyJson(const Abridged& abridged, const Namer& names);

}  // namespace lockgraph::protocol
