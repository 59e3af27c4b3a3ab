#pragma once

// Who gets each kind of message. space/wiring.cpp defines it.

#include <string>

#include "lock/graph_latched.h"
#include "protocol/envelope.h"

namespace lockgraph::messaging {

struct Receiver {
  void (*receive)(const GraphLatched&, const protocol::Envelope&);
  // The `body` of lock_messages. Raises `invalid` for malformed bytes.
  std::string (*describe)(const GraphLatched&, const protocol::Envelope&);
  // Optional. Called once the message is no longer pending.
  void (*after_delivery)(const GraphLatched&) = nullptr;
};

// Raises `invalid` for a kind that has none.
Receiver ReceiverOf(protocol::Kind kind);

}  // namespace lockgraph::messaging
