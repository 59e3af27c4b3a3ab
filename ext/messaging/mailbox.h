#pragma once

// Messages between sites, of every protocol.
//
// A detector's message may be dropped, as a new round makes up for it. Any other is kept until its
// receiver has returned, so it arrives at least once: after a death it may come again.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lock/graph_latched.h"
#include "protocol/envelope.h"

namespace lockgraph::messaging {

constexpr std::uint32_t kMaxPendingDetectorMessages = 4096;
constexpr std::uint32_t kRecentMessagesKept = 256;

// A row of lock_messages.
struct MessageRow {
  std::int64_t id = 0;
  std::string kind;
  std::string source;
  std::string target;
  std::string body;
  std::string state;
};

// The one way out of a site. `encode` gives the bytes, and is called only where they are needed.
// Where the message can be handed over in memory, and `may_hold` is false or delivery is `auto`,
// that is left to the caller, who gets the message's id. Otherwise it returns 0, or raises `limit`
// where there is no room for one that must be kept. Call DeliverDue() once the sender is whole.
std::int64_t Send(const GraphLatched& latched, protocol::Envelope address,
                  const std::function<std::string()>& encode, bool may_hold = true);

// The one way in from another host, for a message that is known to be well formed.
void Accept(const GraphLatched& latched, const protocol::Envelope& envelope);

// Unless delivery is `manual`, delivers all that is pending, and all that this brings about.
// Messages for a stopped site stay, except a detector's. A receiver must not call it.
void DeliverDue(const GraphLatched& latched);

// Delivers this message, or the oldest that can be. Returns how many are pending.
std::int64_t DeliverOne(const GraphLatched& latched, std::optional<std::int64_t> id);

// Adds a message that never was pending to the recent ones. The body of a philosopher's message is
// its bytes, which are described only when someone reads them.
void NoteDelivered(const GraphLatched& latched, std::int64_t id, const protocol::Envelope& address,
                   const std::string& body);

// In order of id.
std::vector<MessageRow> ReadMessages(const GraphLatched& latched);
void AddMessageStats(const GraphLatched& latched,
                     std::vector<std::pair<std::string, std::int64_t>>& stats);

}  // namespace lockgraph::messaging
