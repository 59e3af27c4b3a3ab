#pragma once

#include <functional>

#include "protocol/message.h"

namespace lockgraph::protocol {

// Each host numbers the sites in its own way.
void RenumberSites(Message& message, const std::function<SiteId(SiteId)>& renumber);

// Every node that the message names, some more than once.
void ForEachNode(const Message& message, const std::function<void(TxnId)>& visit);

}  // namespace lockgraph::protocol
