#include "protocol/channel.h"

#include <algorithm>

#include "core/flat.h"

namespace lockgraph::protocol {
namespace {

constexpr std::size_t kLengthBytes = 4;
// Well below what a NATS server lets pile up for one client.
constexpr std::uint64_t kWindowBytes = std::uint64_t{2} << 20;
constexpr std::uint64_t kProbeBytes = 4096;
constexpr std::size_t kMaxBacklogBytes = 2 * kMaxLetterBytes;
constexpr std::int64_t kResendAfterNs = 100'000'000;
constexpr std::int64_t kHeartbeatsInLease = 10;

// The rest of the lease is for the holder to finish what its last check allowed.
constexpr std::int64_t ValidPart(std::int64_t lease_ns) { return lease_ns / 4 * 3; }

}  // namespace

bool Channel::HasLapsed(std::int64_t now_ns) const {
  if (!paired()) return false;
  const std::int64_t give_up_ns = lease_until_ns_ != 0 ? lease_until_ns_ : paired_ns_ + lease_ns_;
  return closed_ || now_ns >= std::min(keep_until_ns_, give_up_ns);
}

bool Channel::Accept(const wire::Frame& frame, std::int64_t now_ns) {
  if (frame.last) {
    closed_ |= paired() && frame.from == other_;
    return false;
  }
  if (HasLapsed(now_ns) || (paired() && frame.from != other_)) return false;
  flat::Require(frame.lease_ns >= kShortestLeaseNs && frame.lease_ns <= kLongestLeaseNs);
  if (!paired()) {
    must_speak_ |= frame.from != other_;
    other_ = frame.from;
  }
  if (frame.to != id_) return false;
  flat::Require(frame.echo_ns >= 0 && frame.echo_ns <= now_ns &&
                frame.received <= dropped_ + outgoing_.size());

  if (!paired()) paired_ns_ = now_ns;
  must_speak_ |= !paired();
  other_lease_ns_ = frame.lease_ns;
  // A repeated frame says nothing about the sender now, so it extends nothing.
  if (!paired() || frame.clock_ns > heard_ns_) {
    heard_ns_ = frame.clock_ns;
    keep_until_ns_ = now_ns + lease_ns_;
  }
  if (frame.echo_ns != 0) {
    lease_until_ns_ = std::max(lease_until_ns_, frame.echo_ns + ValidPart(frame.lease_ns));
  }
  TakeBytes(frame, now_ns);
  return true;
}

void Channel::TakeBytes(const wire::Frame& frame, std::int64_t now_ns) {
  if (frame.received > acknowledged_) {
    acknowledged_ = frame.received;
    sent_ = std::max(sent_, acknowledged_);
    probing_ = false;
    resend_ns_ = now_ns + kResendAfterNs;
    // Only when half is spent, so that a long letter is not moved once for each frame.
    if (acknowledged_ - dropped_ >= outgoing_.size() / 2) {
      outgoing_.erase(0, acknowledged_ - dropped_);
      dropped_ = acknowledged_;
    }
  }
  if (frame.bytes.empty() || frame.offset > received_) return;
  const std::uint64_t known = received_ - frame.offset;
  if (known >= frame.bytes.size()) {
    // The acknowledgement was lost, so the next tick repeats it.
    reported_ = std::min(reported_, received_ - 1);
    return;
  }
  incoming_.append(frame.bytes, known);
  received_ += frame.bytes.size() - known;
  must_speak_ |= received_ - reported_ >= kWindowBytes / 4;
}

std::optional<std::string> Channel::TakeLetter() {
  const std::string_view rest = std::string_view(incoming_).substr(taken_);
  if (rest.size() >= kLengthBytes) {
    std::size_t length = 0;
    for (const char byte : rest.substr(0, kLengthBytes)) {
      length = length << 8 | static_cast<unsigned char>(byte);
    }
    flat::Require(length <= kMaxLetterBytes);
    if (rest.size() >= kLengthBytes + length) {
      taken_ += kLengthBytes + length;
      return std::string(rest.substr(kLengthBytes, length));
    }
  }
  incoming_.erase(0, std::exchange(taken_, 0));
  return std::nullopt;
}

void Channel::Send(std::string_view letter) {
  if (letter.size() > kMaxLetterBytes || outgoing_.size() > kMaxBacklogBytes) {
    Fail(Cause::kLimit, "more than ", kMaxLetterBytes >> 20, " MB would go to another host");
  }
  for (std::size_t byte = kLengthBytes; byte-- > 0;) {
    outgoing_ += static_cast<char>(letter.size() >> (8 * byte));
  }
  outgoing_ += letter;
}

std::int64_t Channel::HeartbeatNs() const {
  return std::min(lease_ns_, other_lease_ns_) / kHeartbeatsInLease;
}

std::optional<wire::Frame> Channel::NextFrame(std::int64_t now_ns, std::size_t room, bool tick) {
  if (HasLapsed(now_ns)) return std::nullopt;
  if (sent_ > acknowledged_ && now_ns >= resend_ns_) {
    sent_ = acknowledged_;
    probing_ = true;
  }
  const std::uint64_t end =
      acknowledged_ + std::min(backlog(), probing_ ? kProbeBytes : kWindowBytes);
  const std::size_t size =
      paired() ? std::min<std::size_t>({end - sent_, room, kMaxFrameBytes}) : 0;
  if (size == 0 && !must_speak_ && !(tick && reported_ < received_) &&
      now_ns < spoke_ns_ + (paired() ? 2 : 1) * HeartbeatNs()) {
    return std::nullopt;
  }
  wire::Frame frame = EmptyFrame(now_ns);
  frame.bytes = outgoing_.substr(sent_ - dropped_, size);
  if (sent_ == acknowledged_) resend_ns_ = now_ns + kResendAfterNs;
  sent_ += size;
  must_speak_ = false;
  return frame;
}

std::optional<wire::Frame> Channel::NextRenewal(std::int64_t now_ns) {
  if (!paired() || HasLapsed(now_ns) || now_ns < renewed_ns_ + HeartbeatNs()) return std::nullopt;
  renewed_ns_ = now_ns;
  return EmptyFrame(now_ns);
}

wire::Frame Channel::EmptyFrame(std::int64_t now_ns) {
  reported_ = received_;
  spoke_ns_ = now_ns;
  return {.from = id_,
          .to = other_,
          .clock_ns = now_ns,
          .echo_ns = heard_ns_,
          .lease_ns = lease_ns_,
          .offset = sent_,
          .received = received_};
}

wire::Frame Channel::LastFrame() const { return {.from = id_, .to = other_, .last = true}; }

}  // namespace lockgraph::protocol
