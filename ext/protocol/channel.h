#pragma once

// One end of the connection between two hosts, over frames that may be lost, late or repeated. It
// delivers letters of any size in order and once, and it carries both hosts' leases.
//
// Each frame that an end accepts extends how long it keeps the other's locks. The other end learns
// which frame that was from the echo, and relies on its locks for a shorter time, counted from when
// it sent that frame. So the holder's lease ends first, whatever the delays, and no clocks are
// compared.
//
// An end pairs with one other end, once. After it has lapsed the hosts need two new ends, which
// ignore every frame of the old ones: a late letter revives nothing.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "protocol/wire.h"

namespace lockgraph::protocol {

constexpr std::size_t kMaxLetterBytes = std::size_t{128} << 20;
constexpr std::size_t kMaxFrameBytes = std::size_t{256} << 10;
constexpr std::int64_t kShortestLeaseNs = 200'000'000;
constexpr std::int64_t kLongestLeaseNs = 3'600'000'000'000;

class Channel {
 public:
  // `id` is random and not 0. Every clock reading must be above 0.
  Channel(std::uint64_t id, std::int64_t lease_ns) : id_(id), lease_ns_(lease_ns) {}

  // Returns whether the frame belongs here. The caller must then record keep_until_ns() before it
  // sends the next frame.
  bool Accept(const wire::Frame& frame, std::int64_t now_ns);
  // Raises `invalid` for a length that no letter has, after which the channel is of no use.
  std::optional<std::string> TakeLetter();

  // Raises `limit` where the letter, or the backlog, is too large.
  void Send(std::string_view letter);
  // The next frame that is due, with at most `room` bytes of letters. Acknowledgements ride on
  // letters where they can, and otherwise wait for a call with `tick` set.
  std::optional<wire::Frame> NextFrame(std::int64_t now_ns, std::size_t room, bool tick);
  // A frame with no letters, where one is due. It may overtake the others, and is due however many
  // of those are sent, as they can be held up behind the work that they bring.
  std::optional<wire::Frame> NextRenewal(std::int64_t now_ns);
  // Tells the other end that this one is over.
  [[nodiscard]] wire::Frame LastFrame() const;

  [[nodiscard]] bool paired() const { return keep_until_ns_ != 0; }
  // The bytes that the other end has yet to acknowledge.
  [[nodiscard]] std::uint64_t backlog() const {
    return dropped_ + outgoing_.size() - acknowledged_;
  }
  [[nodiscard]] bool HasLapsed(std::int64_t now_ns) const;
  [[nodiscard]] std::int64_t keep_until_ns() const { return keep_until_ns_; }
  // 0 until the other end has paired too.
  [[nodiscard]] std::int64_t lease_until_ns() const { return lease_until_ns_; }

 private:
  void TakeBytes(const wire::Frame& frame, std::int64_t now_ns);
  [[nodiscard]] std::int64_t HeartbeatNs() const;
  wire::Frame EmptyFrame(std::int64_t now_ns);

  std::uint64_t id_;
  std::int64_t lease_ns_;
  std::uint64_t other_ = 0;
  std::int64_t other_lease_ns_ = kLongestLeaseNs;
  std::int64_t heard_ns_ = 0;
  std::int64_t paired_ns_ = 0;
  std::int64_t keep_until_ns_ = 0;
  std::int64_t lease_until_ns_ = 0;
  bool closed_ = false;

  // Offsets in the outgoing stream. `outgoing_` starts at `dropped_`.
  std::string outgoing_;
  std::uint64_t dropped_ = 0;
  std::uint64_t acknowledged_ = 0;
  std::uint64_t sent_ = 0;
  std::int64_t resend_ns_ = 0;
  std::int64_t spoke_ns_ = 0;
  std::int64_t renewed_ns_ = 0;
  bool must_speak_ = true;
  // Nothing has been acknowledged since the last resend, so the other end may only be busy.
  bool probing_ = false;

  // `incoming_` has been read up to `taken_`.
  std::string incoming_;
  std::size_t taken_ = 0;
  std::uint64_t received_ = 0;
  std::uint64_t reported_ = 0;
};

}  // namespace lockgraph::protocol
