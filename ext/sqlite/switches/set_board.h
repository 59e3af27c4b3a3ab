#pragma once

// Where sets wait for a shared commit: one in each connection's slot of the side file.
//
// A set is *posted* by its caller, *taken* into a batch by a connection that has SQLite's write
// lock, and then *made* or *handed back*. Each move is one compare-and-swap, and no latch is taken.
// Until it is taken its caller may withdraw it.
//
// A committer may die before it tells its batch the outcome. So it first notes a *witness*: a row,
// with the time that its commit saves there. Every later write to the switches looks for an open
// batch before it changes anything, and the row says whether that was committed.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "sqlite/connection/connection.h"
#include "switches/storage.h"

namespace lockgraph::sqlite {

// How long a set waits for another committer before it queues for the write lock itself. Only that
// second wait is in the wait-for graph, so a deadlock is found this much later.
constexpr std::int64_t kCommitterPatienceNs = 20 * os::kMillisecondNs;

constexpr std::size_t kLongestPostedName =
    std::tuple_size_v<decltype(table::PostedSet::device.bytes)>;

struct PlainSet {
  std::string_view device;
  int channel = 0;
  bool is_on = false;
};

struct Witness {
  std::int64_t device = 0;
  std::int64_t saved_us = 0;
};

// The board is about one file's write lock, so it serves only the space's own database.
bool HasSetBoard(Connection& connection);

// This connection's place on the board.
class Posting {
 public:
  explicit Posting(const Session& session) : session_(session), own_(session.slot().posted_set) {}

  // Returns false where an earlier set is still in an open batch.
  bool Post(const PlainSet& set, int synchronous);
  // Returns false where it has been taken.
  bool Withdraw();

  [[nodiscard]] bool IsPosted() const;
  [[nodiscard]] bool IsTaken() const;
  // The desired mask, once it is made.
  [[nodiscard]] std::optional<switches::Mask> Result() const;

 private:
  const Session& session_;
  const table::PostedSet& own_;
};

// The sets of others that one commit carries. All but Close() need SQLite's write lock.
class Batch {
 public:
  explicit Batch(const Session& session) : session_(session) {}

  // Takes all that are posted.
  std::vector<const table::PostedSet*> Take();
  void HandBack(const table::PostedSet& set) const;
  void SetWitness(Witness witness) const;
  // Call after the commit. After a failure, the next writer settles it.
  void Close() const;

 private:
  const Session& session_;
  std::uint64_t number_ = 0;
  std::vector<const table::PostedSet*> members_;
};

// Call on getting SQLite's write lock, before any change to the switches.
void SettleOpenBatch(Connection& connection, switches::Storage& storage);

}  // namespace lockgraph::sqlite
