#pragma once

// Keeps this host a member in etcd, removes the members that have stopped renewing, and campaigns
// for their sites. It has a thread of its own and takes no latch, so no work can hold it up.
//
// A member trusts its membership for a lease from when it *sent* its last renewal that succeeded.
// Another removes it only after it has *seen* that very write stand for a third longer, and only if
// it still stands. etcd's own leases are not used: it has been known to end them early.

#include <condition_variable>
#include <memory>
#include <mutex>
#include <stop_token>

#include "failover/records.h"
#include "table/cluster.h"

namespace lockgraph::failover {

// What the agent's work has found out.
struct Wishes {
  // Nothing rests on an earlier membership, and every member is within reach.
  bool may_join = false;
  std::set<std::string> unheard;
  // The sites that this host knows, and so could serve.
  std::set<std::string> sites;
  Token ceiling = 0;

  bool operator==(const Wishes&) const = default;
};

class Membership {
 public:
  // All are called from its thread.
  struct Hooks {
    Transact transact;
    // While so, nothing is renewed.
    std::function<bool()> is_stuck;
    std::function<void()> on_view;
    std::function<void(std::string_view)> log;
  };

  // Goes on with the membership in this host's record, if that still runs.
  Membership(const table::Host& record, std::string host, std::int64_t lease_ns, Hooks hooks);

  void Run(const std::stop_token& stop);

  // The rest is for any thread. Null until etcd has answered.
  [[nodiscard]] std::shared_ptr<const View> view() const;
  void Wish(Wishes wishes);
  // Tried once, and only by a member. A later view shows whether it was made.
  void Write(std::string key, std::optional<std::string> value);
  // The same, on condition that the key was last written at that revision.
  void WriteIfUnchanged(std::string key, Revision modified, std::optional<std::string> value);
  // Has etcd read again soon.
  void Refresh();

 private:
  struct Sighting {
    Revision renewed = 0;
    std::int64_t removable_ns = 0;
  };

  void Round();
  void Renew(const Wishes& wishes);
  void Join();
  void RemoveTheSilent();
  void Campaign(const Wishes& wishes);
  void MakeConditionalWrites();
  void ResignIfCutOff();
  void End(std::string_view why);
  // Also takes in the view that comes back.
  bool Commit(const Conditions& conditions, const Writes& writes);
  [[nodiscard]] std::int64_t PauseNs() const;

  const table::Host& record_;
  const std::string host_;
  const std::int64_t lease_ns_;
  const Hooks hooks_;

  // These are the thread's own.
  Revision membership_ = 0;
  std::int64_t lease_until_ns_ = 0;
  std::shared_ptr<const View> seen_;
  std::map<std::string, Sighting> sightings_;
  // The last membership of this host, and when others can no longer be relying on it.
  std::pair<Revision, std::int64_t> ended_;
  std::int64_t cut_off_since_ns_ = 0;
  std::string last_error_;

  mutable std::mutex mutex_;
  std::condition_variable_any wanted_;
  bool has_work_ = false;
  std::shared_ptr<const View> view_;
  Wishes wishes_;
  Writes writes_;
  std::map<std::string, std::pair<Revision, std::optional<std::string>>> conditional_writes_;
};

}  // namespace lockgraph::failover
