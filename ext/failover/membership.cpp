#include "failover/membership.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "os/clock.h"

namespace lockgraph::failover {
namespace {

constexpr std::int64_t kRenewalsInLease = 8;
constexpr std::int64_t kRetryPauseNs = 50 * os::kMillisecondNs;
constexpr std::int64_t kLongestPauseOutsideNs = os::kSecondNs / 2;
// By default etcd takes 128 operations and 1.5 MB in a transaction.
constexpr std::size_t kMostWrites = 100;
constexpr std::size_t kEnoughBytes = std::size_t{512} << 10;

// For a holder to finish what its last check allowed, and for clocks that differ in rate.
constexpr std::int64_t MarginOf(std::int64_t lease_ns) { return lease_ns / 3; }

}  // namespace

Membership::Membership(const table::Host& record, std::string host, std::int64_t lease_ns,
                       Hooks hooks)
    : record_(record), host_(std::move(host)), lease_ns_(lease_ns), hooks_(std::move(hooks)) {
  const std::int64_t before_ns = record.lease_until_ns;
  // The others will go by this run's lease, which may be shorter than the last one's.
  lease_until_ns_ = record.membership != 0 ? std::min(before_ns, os::BootNs() + lease_ns) : 0;
  if (table::RenewDeadline(record.lease_until_ns, before_ns, lease_until_ns_) &&
      lease_until_ns_ != 0) {
    membership_ = record.membership;
  }
}

std::shared_ptr<const View> Membership::view() const {
  const std::lock_guard guard(mutex_);
  return view_;
}

void Membership::Wish(Wishes wishes) {
  const std::lock_guard guard(mutex_);
  if (wishes == wishes_) return;
  wishes_ = std::move(wishes);
  has_work_ = true;
  wanted_.notify_one();
}

void Membership::Write(std::string key, std::optional<std::string> value) {
  {
    const std::lock_guard guard(mutex_);
    writes_[std::move(key)] = std::move(value);
  }
  Refresh();
}

void Membership::WriteIfUnchanged(std::string key, Revision modified,
                                  std::optional<std::string> value) {
  {
    const std::lock_guard guard(mutex_);
    conditional_writes_[std::move(key)] = {modified, std::move(value)};
  }
  Refresh();
}

void Membership::Refresh() {
  const std::lock_guard guard(mutex_);
  has_work_ = true;
  wanted_.notify_one();
}

void Membership::Run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    bool failed = false;
    try {
      Round();
      if (!std::exchange(last_error_, "").empty()) hooks_.log("etcd answers again");
    } catch (const std::exception& error) {
      const auto* ours = dynamic_cast<const Error*>(&error);
      const std::string text = Printable(ours != nullptr ? ours->detail() : error.what());
      // Its members may fail in turn and each in its own way, so only the first is told.
      if (std::exchange(last_error_, text).empty()) hooks_.log("etcd: " + text);
      failed = true;
    }
    std::unique_lock guard(mutex_);
    wanted_.wait_for(guard, stop, std::chrono::nanoseconds(failed ? kRetryPauseNs : PauseNs()),
                     [&] { return has_work_ && !failed; });
    has_work_ = false;
  }
}

std::int64_t Membership::PauseNs() const {
  const std::int64_t now_ns = os::BootNs();
  std::int64_t pause_ns = lease_ns_ / kRenewalsInLease;
  if (membership_ == 0) {
    pause_ns = std::min(pause_ns, kLongestPauseOutsideNs);
  } else {
    // Counted from when the last renewal was sent.
    pause_ns = std::min(pause_ns, lease_until_ns_ - lease_ns_ + pause_ns - now_ns);
  }
  for (const auto& [host, sighting] : sightings_) {
    pause_ns = std::min(pause_ns, sighting.removable_ns - now_ns);
  }
  return std::max(pause_ns, hooks_.is_stuck() ? kRetryPauseNs : os::kMillisecondNs);
}

void Membership::Round() {
  const Wishes wishes = [&] {
    const std::lock_guard guard(mutex_);
    return wishes_;
  }();
  if (membership_ != 0 && os::BootNs() >= lease_until_ns_) End("it was not renewed in time");
  if (hooks_.is_stuck()) return;
  if (membership_ == 0 || !seen_) Commit({}, {});
  if (membership_ != 0) Renew(wishes);
  if (membership_ != 0) ResignIfCutOff();
  RemoveTheSilent();
  if (membership_ == 0 && wishes.may_join) Join();
  if (membership_ != 0) MakeConditionalWrites();
  if (membership_ != 0) Campaign(wishes);
}

bool Membership::Commit(const Conditions& conditions, const Writes& writes) {
  const Outcome outcome = hooks_.transact(conditions, writes);
  seen_ = std::make_shared<const View>(ReadView(outcome.contents));
  const std::int64_t now_ns = os::BootNs();
  std::erase_if(sightings_, [&](const auto& each) { return !seen_->members.contains(each.first); });
  for (const auto& [host, member] : seen_->members) {
    Sighting& sighting = sightings_[host];
    if (host == host_ && member.membership == ended_.first) {
      sighting = {member.renewed, ended_.second};
    } else if (sighting.renewed != member.renewed) {
      sighting = {member.renewed, now_ns + member.lease_ns + MarginOf(member.lease_ns)};
    }
  }
  if (membership_ != 0 && seen_->MembershipOf(host_) != membership_) End("its record is gone");
  {
    const std::lock_guard guard(mutex_);
    view_ = seen_;
  }
  hooks_.on_view();
  return outcome.succeeded;
}

// Every write is on condition that the last renewal is still the last. So none outlives the
// membership, and none that was delayed lands after a later renewal.
void Membership::Renew(const Wishes& wishes) {
  Writes writes;
  {
    const std::lock_guard guard(mutex_);
    for (std::size_t bytes = 0;
         !writes_.empty() && writes.size() < kMostWrites && bytes < kEnoughBytes;) {
      bytes += writes_.begin()->second.value_or("").size();
      writes.insert(writes_.extract(writes_.begin()));
    }
    has_work_ |= !writes_.empty();
  }
  writes[MemberKey(host_)] = Encode(Member{lease_ns_, wishes.unheard});
  if (wishes.ceiling > seen_->CeilingOf(host_))
    writes[CeilingKey(host_)] = EncodeCeiling(wishes.ceiling);
  const std::int64_t until_ns = os::BootNs() + lease_ns_;
  if (!Commit({{MemberKey(host_), seen_->members.at(host_).renewed}}, writes)) return Refresh();
  // One that anyone may have seen run out is over, as they have acted on that.
  const auto is_in_time = [&] { return os::BootNs() < lease_until_ns_; };
  if (!is_in_time() || !table::RenewDeadline(record_.lease_until_ns, lease_until_ns_, until_ns) ||
      !is_in_time()) {
    return End("it was not renewed in time");
  }
  lease_until_ns_ = until_ns;
}

void Membership::Join() {
  if (record_.membership != 0 || seen_->members.contains(host_)) return;
  const std::int64_t until_ns = os::BootNs() + lease_ns_;
  if (!Commit({{MemberKey(host_), 0}}, {{MemberKey(host_), Encode(Member{lease_ns_})}})) return;
  {
    // They were decided under an earlier one.
    const std::lock_guard guard(mutex_);
    writes_.clear();
    conditional_writes_.clear();
  }
  // In this order, or the membership would be taken for one that has ended.
  record_.lease_until_ns = lease_until_ns_ = until_ns;
  record_.membership = membership_ = seen_->MembershipOf(host_);
  hooks_.log("joined the hosts in etcd");
  hooks_.on_view();
  Refresh();
}

void Membership::End(std::string_view why) {
  record_.lease_until_ns = 0;
  ended_ = {std::exchange(membership_, 0), os::BootNs() + MarginOf(lease_ns_)};
  cut_off_since_ns_ = 0;
  hooks_.log(Concat("lost its lease in etcd, and its locks at failover sites: ", why));
  hooks_.on_view();
}

void Membership::RemoveTheSilent() {
  for (const auto& [host, sighting] : std::map(sightings_)) {
    if (os::BootNs() < sighting.removable_ns) continue;
    if (Commit({{MemberKey(host), sighting.renewed}}, {{MemberKey(host), std::nullopt}}) &&
        host != host_) {
      hooks_.log(Concat("host ", Quote(host), " has lost its lease in etcd"));
    }
  }
}

void Membership::Campaign(const Wishes& wishes) {
  Conditions conditions;
  Writes writes;
  for (const auto& [site, home] : seen_->sites) {
    if (seen_->MembershipOf(home.host) == home.membership || !wishes.sites.contains(site)) continue;
    conditions[SiteKey(site)] = home.epoch;
    writes[SiteKey(site)] = Encode(SiteHome{host_, membership_});
    if (writes.size() == kMostWrites) break;
  }
  if (writes.empty()) return;
  conditions[MemberKey(host_)] = seen_->members.at(host_).renewed;
  Commit(conditions, writes);
  Refresh();
}

void Membership::MakeConditionalWrites() {
  std::unique_lock guard(mutex_);
  const auto writes = std::exchange(conditional_writes_, {});
  guard.unlock();
  for (const auto& [key, write] : writes) {
    if (membership_ == 0) return;
    Commit({{key, write.first}, {MemberKey(host_), seen_->members.at(host_).renewed}},
           {{key, write.second}});
  }
}

// Two members that reach etcd and not each other would keep each other's locks, and hold up each
// other's takeovers, for ever. The one that hears fewer gives way, or else the one that came later.
void Membership::ResignIfCutOff() {
  const Member& me = seen_->members.at(host_);
  const auto rank = [](const Member& member) {
    return std::pair(member.unheard.size(), member.membership);
  };
  const bool gives_way = std::ranges::any_of(seen_->members, [&](const auto& other) {
    return me.unheard.contains(other.first) && other.second.unheard.contains(host_) &&
           rank(me) > rank(other.second);
  });
  const std::int64_t now_ns = os::BootNs();
  if (!gives_way || cut_off_since_ns_ == 0) {
    cut_off_since_ns_ = gives_way ? now_ns : 0;
  } else if (now_ns - cut_off_since_ns_ >= lease_ns_ / 5) {
    // By now the other has listed all that it does not hear.
    End("it cannot reach the other hosts over NATS");
  }
}

}  // namespace lockgraph::failover
