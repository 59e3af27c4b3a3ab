#pragma once

// Leases are renewed apart from the agent's work: by other threads, in packets of their own, and
// under no latch. So no backlog and no crowd at the graph latch can cost one.

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "protocol/channel.h"
#include "table/cluster.h"

namespace lockgraph::cluster {

// A channel that any thread may use, and whose leases show in its host's record.
class SharedChannel {
 public:
  // Nothing may rest on the record's leases any more.
  SharedChannel(const table::Host& record, std::int64_t lease_ns);

  bool Accept(const wire::Frame& frame);
  std::optional<std::string> TakeLetter();
  void Send(std::string_view letter);
  std::optional<wire::Frame> NextFrame(std::size_t room, bool tick);
  std::optional<wire::Frame> NextRenewal();
  // The other host's locks here stay until its lease runs out. Ours there lose theirs at once.
  void Close();

  [[nodiscard]] wire::Frame LastFrame() const;
  [[nodiscard]] bool HasLapsed() const;
  [[nodiscard]] std::uint64_t backlog() const;

 private:
  mutable std::mutex mutex_;
  const table::Host& record_;
  protocol::Channel channel_;
  bool closed_ = false;
};

// Any thread may call it.
class Renewals {
 public:
  explicit Renewals(std::int64_t lease_ns);

  // It is renewed for as long as the caller keeps it.
  void Add(const std::string& host, const std::shared_ptr<SharedChannel>& channel);
  // Raises `invalid` for a frame that no agent would send.
  // Returns whether it belongs to a channel.
  bool On(const wire::Frame& frame);
  // With the host that each is for.
  std::vector<std::pair<std::string, wire::Frame>> TakeDue();

  // An agent that is stuck, as behind a process that is stopped inside the table, can free nothing.
  // It must not keep its host's locks for ever.
  void NoteProgress();
  [[nodiscard]] bool IsStuck() const;

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<SharedChannel>> channels_;
  const std::int64_t longest_step_ns_;
  std::atomic<std::int64_t> progress_ns_;
};

}  // namespace lockgraph::cluster
