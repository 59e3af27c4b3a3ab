// What connections ask of etcd, through their own agent. A write may be lost or its answer may, so
// each is made again until a view shows it.

#include "cluster/failover.h"
#include "hosts/hosts.h"
#include "lock/graph_latch.h"
#include "lock/sites.h"
#include "space/site_admin.h"
#include "table/txns.h"
#include "twophase/prepared.h"

namespace lockgraph::cluster {
namespace {

constexpr std::size_t kMaxRecordBytes = std::size_t{256} << 10;
// Each renewal reads them all, and must not take long.
constexpr std::size_t kMaxPreparedBytes = std::size_t{1} << 20;

}  // namespace

void Failover::On(const wire::Question& question, TxnId asker) {
  // By then the asker has given up.
  const std::int64_t patience_ns = std::max(lease_ns_, 2 * os::kSecondNs);
  asked_.remove_if([](const Asked& asked) { return os::MonotonicNs() > asked.forget_ns; });
  asked_.push_back({question, asker, os::DeadlineAfter(patience_ns)});
  Refresh();
}

void Failover::AnswerQuestions() {
  asked_.remove_if([&](Asked& asked) {
    wire::Reply reply = {asked.question.id};
    try {
      const wire::Topic topic = asked.question.topic;
      const auto answer = topic == wire::Topic::kAddFailover      ? &Failover::Add
                          : topic == wire::Topic::kRemoveFailover ? &Failover::Remove
                                                                  : &Failover::Record;
      const std::optional<std::int64_t> number = (this->*answer)(asked);
      if (!number) return os::MonotonicNs() > asked.forget_ns;
      reply.number = *number;
    } catch (const Error& error) {
      reply = {reply.id, error.cause(), 0, std::string(error.detail())};
    }
    UnderGraphLatch(session_, [&](const GraphLatched& latched) {
      hosts::HandOverReply(latched, asked.asker, reply);
    });
    return true;
  });
  // A site that has been closed is never opened again, as its deletion may be on its way.
  for (const auto& [name, site] : known_) {
    if (SiteAt(session_, site).state != table::SiteState::kDown) continue;
    membership_.WriteIfUnchanged(failover::SiteKey(name), view_->sites.at(name).epoch,
                                 std::nullopt);
  }
}

std::optional<std::int64_t> Failover::Add(Asked& asked) {
  const std::string& name = asked.question.site;
  if (view_->sites.contains(name)) {
    if (!known_.contains(name)) space::FreeSiteId(session_, name);
    if (!known_.contains(name) || !hosts::IsAvailable(session_, known_.at(name)))
      return std::nullopt;
    return asked.written_at && IsHome(name) ? 1 : 0;
  }
  space::FreeSiteId(session_, name);
  if (member_as_ != 0 && std::exchange(asked.written_at, view_) != view_) {
    membership_.WriteIfUnchanged(failover::SiteKey(name), 0,
                                 Encode(failover::SiteHome{host_, member_as_}));
  }
  return std::nullopt;
}

std::optional<std::int64_t> Failover::Remove(Asked& asked) {
  const std::string& name = asked.question.site;
  const auto site = known_.find(name);
  if (site == known_.end()) return 1;
  if (asked.written_at) return std::nullopt;
  UnderGraphLatch(session_, [&](const GraphLatched& latched) {
    if (!hosts::IsAvailable(latched, site->second)) {
      Fail(Cause::kSiteDown, "site ", Quote(name), " has no home just now");
    }
    if (hosts::IsRemote(latched, site->second)) {
      Fail(Cause::kInvalid, "site ", Quote(name), " lives on host ",
           Quote(view_->sites.at(name).host), ", so remove it there");
    }
    space::CloseIfUnused(latched, {site->second, name}, table::SiteState::kDown);
  });
  asked.written_at = view_;
  return std::nullopt;
}

std::optional<std::int64_t> Failover::Record(Asked& asked) {
  return UnderGraphLatch(session_, [&](const GraphLatched& latched) -> std::optional<std::int64_t> {
    const Txn* txn = table::FindTxn(latched, asked.question.txn);
    if (txn == nullptr || !twophase::IsBeingRecorded(*txn)) {
      Fail(Cause::kLeaseLost, "its locks at a failover site are gone");
    }
    const std::uint64_t digest = twophase::FailoverDigest(latched, *txn);
    if (asked.written_at && digest != txn->remote.recorded_digest) {
      Fail(Cause::kInvalid, "transaction ", Quote(txn->name.view()),
           " took a lock while being prepared");
    }
    if (member_as_ == 0 || asked.written_at == view_) return std::nullopt;
    latched.Set(txn->remote.recorded_digest, digest);
    latched.Commit();
    asked.written_at = view_;
    asked.bytes = 0;
    std::size_t taken = view_->prepared_bytes;
    for (const Asked& other : asked_) taken += other.bytes;
    bool is_whole = true;
    for (const failover::PreparedLocks& record :
         failover::RecordsOf(latched, *txn, asked.question.text)) {
      const auto stored = view_->prepared.find(KeyOf(record));
      std::string bytes = Encode(record);
      if (stored != view_->prepared.end() && Encode(stored->second) == bytes) continue;
      asked.bytes += KeyOf(record).size() + bytes.size();
      if (bytes.size() > kMaxRecordBytes || taken + asked.bytes > kMaxPreparedBytes) {
        Fail(Cause::kLimit, "at failover sites a prepared transaction has at most ",
             kMaxRecordBytes >> 10, " KB of names and note, and all of them ",
             kMaxPreparedBytes >> 10, " KB");
      }
      membership_.Write(KeyOf(record), std::move(bytes));
      is_whole = false;
    }
    return is_whole ? std::optional<std::int64_t>(1) : std::nullopt;
  });
}

}  // namespace lockgraph::cluster
