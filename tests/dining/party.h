#pragma once

// Philosophers that run the real protocol over a network that the test controls, and an oracle that
// sees them all.

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "protocol/dining.h"

namespace lockgraph::testing {

struct Party {
  // Edge n has the ends 2n and 2n + 1.
  struct End {
    std::size_t owner = 0;
    // Empty until it is laid, and once it is dropped.
    std::optional<HalfEdge> half;
    // The neighbour's rank, on its way here while the edge is being laid.
    std::optional<Rank> offer;
  };
  struct Flight {
    std::size_t to_end = 0;
    protocol::ForkNote note;

    bool operator==(const Flight&) const = default;
  };

  explicit Party(std::size_t count);

  // Sends each the other's rank, and returns the first end. Neither eats until its end is laid.
  std::size_t Offer(std::size_t a, std::size_t b);
  void LayEnd(std::size_t end);
  void Join(std::size_t a, std::size_t b);
  // Leaves, and sits down again with no edges. Neighbours learn of it through DropEnd().
  void Reseat(std::size_t who);
  void DropEnd(std::size_t end);
  // Whether the other end is gone for good.
  [[nodiscard]] bool IsOrphan(std::size_t end) const;

  void Request(std::size_t who);
  void Release(std::size_t who);
  void Deliver(const Flight& flight, bool acknowledge);
  void Repeat(std::size_t end);
  // Finishes laying and dropping, and delivers and repeats until every note is heard.
  void Settle();

  [[nodiscard]] bool Is(std::size_t who, Appetite appetite) const {
    return diners[who].appetite == appetite;
  }
  // The first rule that is broken, or nothing.
  [[nodiscard]] std::string Fault() const;

  std::vector<Diner> diners;
  std::vector<End> ends;
  std::vector<Flight> flights;
  // Without the repeats.
  std::int64_t sent = 0;

 private:
  void Send(std::size_t from_end, const protocol::ForkNotes& notes);
  void SendAllDue(std::size_t who);
  [[nodiscard]] std::string EdgeFault(std::size_t end) const;

  std::int64_t last_seat_ = 0;
};

}  // namespace lockgraph::testing
