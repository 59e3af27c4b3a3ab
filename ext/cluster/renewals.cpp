#include "cluster/renewals.h"

#include "core/flat.h"
#include "os/clock.h"
#include "os/process.h"

namespace lockgraph::cluster {

SharedChannel::SharedChannel(const table::Host& record, std::int64_t lease_ns)
    : record_(record), channel_(os::RandomBits() | 1, lease_ns) {}

bool SharedChannel::Accept(const wire::Frame& frame) {
  const std::lock_guard guard(mutex_);
  const std::int64_t kept_ns = channel_.keep_until_ns();
  const std::int64_t leased_ns = channel_.lease_until_ns();
  if (closed_ || !channel_.Accept(frame, os::BootNs())) return false;
  if (kept_ns == 0) record_.keep_until_ns = channel_.keep_until_ns();
  closed_ = (kept_ns != 0 &&
             !table::RenewDeadline(record_.keep_until_ns, kept_ns, channel_.keep_until_ns())) ||
            !table::RenewDeadline(record_.lease_until_ns, leased_ns, channel_.lease_until_ns());
  return !closed_;
}

std::optional<std::string> SharedChannel::TakeLetter() {
  const std::lock_guard guard(mutex_);
  return channel_.TakeLetter();
}

void SharedChannel::Send(std::string_view letter) {
  const std::lock_guard guard(mutex_);
  channel_.Send(letter);
}

std::optional<wire::Frame> SharedChannel::NextFrame(std::size_t room, bool tick) {
  const std::lock_guard guard(mutex_);
  return closed_ ? std::nullopt : channel_.NextFrame(os::BootNs(), room, tick);
}

std::optional<wire::Frame> SharedChannel::NextRenewal() {
  const std::lock_guard guard(mutex_);
  return closed_ ? std::nullopt : channel_.NextRenewal(os::BootNs());
}

void SharedChannel::Close() {
  const std::lock_guard guard(mutex_);
  closed_ = true;
  record_.lease_until_ns = 0;
  ++record_.breaks;
}

wire::Frame SharedChannel::LastFrame() const {
  const std::lock_guard guard(mutex_);
  return channel_.LastFrame();
}

bool SharedChannel::HasLapsed() const {
  const std::lock_guard guard(mutex_);
  return closed_ || channel_.HasLapsed(os::BootNs());
}

std::uint64_t SharedChannel::backlog() const {
  const std::lock_guard guard(mutex_);
  return channel_.backlog();
}

Renewals::Renewals(std::int64_t lease_ns)
    : longest_step_ns_(std::max(lease_ns, 2 * os::kSecondNs)), progress_ns_(os::MonotonicNs()) {}

void Renewals::Add(const std::string& host, const std::shared_ptr<SharedChannel>& channel) {
  const std::lock_guard guard(mutex_);
  std::erase_if(channels_, [](const auto& entry) { return entry.second.expired(); });
  channels_[host] = channel;
}

bool Renewals::On(const wire::Frame& frame) {
  flat::Require(frame.bytes.empty());
  const std::lock_guard guard(mutex_);
  const auto found = channels_.find(frame.host);
  if (found == channels_.end()) return false;
  const auto channel = found->second.lock();
  return channel && channel->Accept(frame);
}

std::vector<std::pair<std::string, wire::Frame>> Renewals::TakeDue() {
  std::vector<std::pair<std::string, wire::Frame>> due;
  if (IsStuck()) return due;
  const std::lock_guard guard(mutex_);
  for (const auto& [host, weak] : channels_) {
    const auto channel = weak.lock();
    if (auto frame = channel ? channel->NextRenewal() : std::nullopt) {
      due.emplace_back(host, std::move(*frame));
    }
  }
  return due;
}

void Renewals::NoteProgress() { progress_ns_ = os::MonotonicNs(); }

bool Renewals::IsStuck() const { return os::MonotonicNs() - progress_ns_ > longest_step_ns_; }

}  // namespace lockgraph::cluster
