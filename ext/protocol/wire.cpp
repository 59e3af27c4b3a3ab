#include "protocol/wire.h"

#include "protocol/queue_format.h"

namespace lockgraph::protocol::wire {
namespace {

struct WireFormat : QueueFormat {
  static constexpr int kVersion = wire::kVersion;

  using QueueFormat::Allows;
  static bool Allows(Cause cause) { return cause <= Cause::kInterrupted; }
  static bool Allows(Method method) { return method <= Method::kNone; }
  static bool Allows(VictimPolicy policy) {
    return static_cast<std::size_t>(policy) < kVictimPolicyWords.size();
  }
  static bool Allows(Kind kind) { return Index(kind) < kKindWords.size(); }
  static bool Allows(Topic topic) { return topic <= Topic::kRecord; }
};

}  // namespace

std::string EncodePacket(const Packet& packet) { return flat::Pack<WireFormat>(packet); }
Packet DecodePacket(std::string_view bytes) { return flat::Unpack<WireFormat, Packet>(bytes); }
std::string EncodeLetter(const Letter& letter) { return flat::Pack<WireFormat>(letter); }
Letter DecodeLetter(std::string_view bytes) { return flat::Unpack<WireFormat, Letter>(bytes); }

}  // namespace lockgraph::protocol::wire
