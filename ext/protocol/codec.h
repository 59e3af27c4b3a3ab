#pragma once

// Messages and states as bytes. Decoding raises `invalid` for anything that encoding could not
// have made.

#include <functional>
#include <string>
#include <string_view>

#include "protocol/detector.h"

namespace lockgraph::protocol {

Envelope Encode(const Message& message);
Message Decode(const Envelope& envelope);

std::string EncodeState(const DetectorState& state);
DetectorState DecodeState(std::string_view bytes);

struct Namer {
  std::function<std::string(TxnId)> node;
  std::function<std::string(SiteId)> site;
};

// The `body` of lock_messages.
std::string BodyJson(const Message& message, const Namer& names);

}  // namespace lockgraph::protocol
