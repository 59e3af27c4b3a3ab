#pragma once

#include <string>

#include "protocol/channel.h"
#include "space/errands.h"
#include "space/hosts.h"

namespace lockgraph::cluster {

namespace wire = protocol::wire;
using space::Session;
using table::Request;
using table::Txn;

// Another host, for as long as one channel to it lasts.
struct Peer {
  void Send(const wire::Letter& letter) { channel.Send(EncodeLetter(letter)); }
  [[nodiscard]] const table::Host& record() const { return table::HostAt(session, id); }

  Session& session;
  HostId id;
  std::string name;
  protocol::Channel channel;
};

}  // namespace lockgraph::cluster
