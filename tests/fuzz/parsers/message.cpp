// Decodes what hosts and sites send each other. targets/wire.cpp acts on it too, and is slower.

#include "fuzz/fuzz.h"
#include "protocol/codec.h"
#include "protocol/wire.h"

namespace lockgraph::fuzz {
namespace {

// The first byte is a detector's kind of message, or one of these.
enum class Encoded : std::uint8_t { kPacket = Index(protocol::Kind::kRetry) + 1, kLetter, kState };

std::string DecodeAndEncode(std::uint64_t sort, std::string_view bytes) {
  switch (static_cast<Encoded>(sort)) {
    case Encoded::kPacket:
      return wire::EncodePacket(wire::DecodePacket(bytes));
    case Encoded::kLetter:
      return wire::EncodeLetter(wire::DecodeLetter(bytes));
    case Encoded::kState:
      return protocol::EncodeState(protocol::DecodeState(bytes));
  }
  const protocol::Message message =
      protocol::Decode({static_cast<protocol::Kind>(sort), 1, 2, std::string(bytes)});
  const auto name = [](auto id) { return Concat(id); };
  Expect(IsPlainText(protocol::BodyJson(message, {name, name})), "a message's body is not text");
  return protocol::Encode(message).bytes;
}

bool DecodeAnyMessage(Input input) {
  const std::uint64_t sort = input.Below(static_cast<std::uint64_t>(Encoded::kState) + 1);
  const auto written =
      UnlessRefused({Cause::kInvalid}, [&] { return DecodeAndEncode(sort, input.Rest()); });
  Expect(!written || DecodeAndEncode(sort, *written) == written, "it changes as it is passed on");
  return written.has_value();
}

Seeds MessageSeeds() {
  Seeds seeds;
  const auto add = [&](auto sort, const std::string& bytes) {
    seeds.push_back(static_cast<char>(sort) + bytes);
  };
  add(Encoded::kPacket, wire::EncodePacket(wire::Hello{"b", 1, 2, 3, false, 4, {"B"}}));
  add(Encoded::kPacket, wire::EncodePacket(wire::Frame{.host = "b", .bytes = "letters"}));
  add(Encoded::kLetter, wire::EncodeLetter(wire::Reclaim{"A", 1, 1, {{5, {7, "T"}, {}, "A"}}}));
  add(Encoded::kLetter, wire::EncodeLetter(wire::Mail{.names = {{7, "T@b"}}}));
  add(Encoded::kLetter, wire::EncodeLetter(wire::EdgeReport{"q", "p", "B"}));
  add(Encoded::kState, protocol::EncodeState({}));
  const auto add_message = [&](protocol::Kind kind, auto body) {
    add(kind, protocol::Encode({kind, 1, 2, body}).bytes);
  };
  const protocol::Path cycle = {{{7, 8, 1, 2, 1, true}, {1}, false, 1, "x"},
                                {{8, 7, 3, 4, 2, true}, {2}, false, 1, "y"}};
  add_message(protocol::Kind::kReport, protocol::Report{{}, {{2, "y", {{4, 7, 7}}, {{3, 8, 8}}}}});
  add_message(protocol::Kind::kProbe, protocol::Trail{{}, cycle});
  add_message(protocol::Kind::kConfirm, protocol::Suspect{cycle, {2}});
  return seeds;
}

const Target kMessage("message", DecodeAnyMessage, MessageSeeds);

}  // namespace
}  // namespace lockgraph::fuzz
