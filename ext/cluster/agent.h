#pragma once

// Joins one space to those of other hosts, over any transport that may lose, delay or repeat
// packets. It starts no thread. Its caller makes one call at a time, and renews beside that.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "cluster/failover.h"
#include "cluster/link.h"
#include "cluster/roster.h"
#include "cluster/searches.h"
#include "deadlock/agent_memory.h"
#include "hosts/outbox.h"
#include "lock/session.h"

namespace lockgraph::cluster {

struct Transport {
  // With no host, to all of them.
  std::function<void(std::optional<std::string_view> host, std::string_view packet)> send;
  std::function<std::size_t()> max_packet_bytes;
  // An event for the operator.
  std::function<void(std::string_view)> log;
  // To the other's OnRenewal(), by a way on which no other packet can hold it up.
  std::function<void(std::string_view host, std::string_view packet)> send_renewal;
  // Empty without etcd. Called only from KeepMembership().
  failover::Transact transact;
  // Needed with etcd: whether packets can be sent just now.
  std::function<bool()> is_connected;
};

class Agent {
 public:
  // Raises `invalid` where the space has an agent.
  Agent(Session& session, const std::string& host, std::int64_t lease_ns, Transport transport);
  ~Agent();
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;

  // Both survive any error, at worst by ending channels.
  void OnPacket(std::string_view bytes);
  // Call when the session is woken, and at least once in tick_ns().
  void Work();
  [[nodiscard]] std::int64_t tick_ns() const;

  // These two may be called from other threads at any time.
  void OnRenewal(std::string_view bytes);
  void Renew();
  // How often to call that.
  [[nodiscard]] std::int64_t renewal_tick_ns() const;

  // For a thread of its own, where there is etcd.
  void KeepMembership(const std::stop_token& stop);

  // Set where another agent has objected to this one, which must then stop.
  [[nodiscard]] const std::optional<std::string>& objection() const { return objection_; }
  // Gives up this host's locks at the others.
  void Stop();

 private:
  struct Known {
    std::uint64_t run = 0;
    // Null from the end of one channel until nothing rests on it any more.
    std::unique_ptr<Link> link;
    bool logged_up = false;
  };

  void On(const wire::Hello& hello);
  void On(const wire::Objection& objection);
  void On(const wire::Frame& frame);
  void Tick();
  void FollowEtcd();
  void AskEtcd(const wire::Question& question, TxnId asker);
  void CheckRegroupings(const GraphLatched& latched);
  void RepeatWounds();
  void DropStaleReplies(const GraphLatched& latched);
  void Relink(HostId id, Known& known);
  void Unlink(Known& known, std::string_view why);
  void Pump(bool tick);
  std::vector<hosts::Posted> Collect();
  void ShareSites();
  void Flush(bool tick);
  void Publish(std::optional<std::string_view> host, const wire::Packet& packet);
  void SendFrame(const Link& link, wire::Frame frame);
  Link* LinkTo(HostId id);
  template <typename Body>
  void Surviving(Body&& body);

  Session& session_;
  const Transport transport_;
  const std::string host_;
  deadlock::AgentMemory memory_;
  Renewals renewals_;
  Roster roster_;
  Searches searches_;
  const Services services_;
  std::map<HostId, Known> known_;
  std::optional<Failover> failover_;
  // Something has come that it should look at before the next tick.
  bool failover_is_due_ = false;
  wire::SiteList sites_;
  std::uint64_t site_changes_ = UINT64_MAX;
  // Until when each site that a connection here wants to add is spoken for.
  std::map<std::string, std::int64_t, std::less<>> claims_;
  std::optional<std::string> objection_;
  Pacer reaping_;
  Pacer wounding_;
  std::uint64_t regroupings_ = 0;
  std::int64_t joined_ns_;
  std::int64_t next_tick_ns_ = 0;
  std::int64_t next_hello_ns_ = 0;
  // Replies up to this id have been unclaimed since then.
  std::pair<std::int64_t, std::int64_t> stale_replies_;
};

}  // namespace lockgraph::cluster
