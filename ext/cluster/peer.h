#pragma once

#include <string>

#include "cluster/renewals.h"
#include "lock/session.h"
#include "table/mirrors.h"

namespace lockgraph::cluster {

// Another host, for as long as one channel to it lasts.
struct Peer {
  void Send(const wire::Letter& letter) { channel->Send(EncodeLetter(letter)); }
  [[nodiscard]] const table::Host& record() const { return table::HostAt(session, id); }

  Session& session;
  HostId id;
  std::string name;
  std::shared_ptr<SharedChannel> channel;
};

}  // namespace lockgraph::cluster
