#pragma once

#include <cstdint>
#include <type_traits>

#include "table/actor.h"

namespace lockgraph::table {

// Proof that an actor holds the graph latch, which guards everything that has to do with waiting.
// A function that needs the latch takes this in place of the actor.
class GraphGuard {
 public:
  // For a fresh side file, which nobody else can reach yet.
  static GraphGuard BeforeOthersJoin(Actor& actor) { return GraphGuard(actor); }
  // For code that runs with the latch or without, where it meets a request that waits. Only the
  // latch's holder may touch one.
  static GraphGuard ImpliedBy(Actor& actor, const Wait& /*wait*/) { return GraphGuard(actor); }

  GraphGuard& operator=(const GraphGuard&) = delete;

  operator Actor&() const { return actor_; }

  // These are the actor's.
  [[nodiscard]] const SideFile& file() const { return actor_.file(); }
  [[nodiscard]] const Header& header() const { return actor_.header(); }
  [[nodiscard]] const Slot& slot() const { return actor_.slot(); }
  template <typename Record>
  const Record& operator[](Ref<Record> ref) const {
    return actor_[ref];
  }
  template <typename Record>
  [[nodiscard]] const Record* Find(Ref<Record> ref) const {
    return actor_.Find(ref);
  }
  template <typename Record>
  [[nodiscard]] Ref<Record> RefOf(const Record& record) const {
    return actor_.RefOf(record);
  }
  void CountHop(std::uint32_t& hops) const { actor_.CountHop(hops); }
  template <typename Field>
  void Set(const Field& field, const std::type_identity_t<Field>& value) const {
    actor_.Set(field, value);
  }
  template <typename Number>
  void Add(const Number& field, std::int64_t change) const {
    actor_.Add(field, change);
  }
  void Count(Stat stat) const { actor_.Count(stat); }
  void Commit() const noexcept { actor_.Commit(); }
  void Rollback() const noexcept { actor_.Rollback(); }
  void Wake(const Slot& other) const { actor_.Wake(other); }

 protected:
  GraphGuard(const GraphGuard&) = default;

 private:
  explicit GraphGuard(Actor& actor) : actor_(actor) {}
  template <typename Body>
  friend auto WithGraphGuard(Actor& actor, Body&& body);

  Actor& actor_;
};

// Takes the latch and repairs nothing, so use UnderGraphLatch() in lock/graph_latch.h.
template <typename Body>
auto WithGraphGuard(Actor& actor, Body&& body) {
  const GraphGuard guard(actor);
  return Latched(actor, actor.header().graph_latch, [&] { return body(guard); });
}

// Runs `body` with the right to change the transaction's requests.
template <typename Body>
auto WithTxnLatch(const GraphGuard& latched, const Txn& txn, Body&& body) {
  if (txn.kind == TxnKind::kNamed) return body();
  return Latched(latched, latched[txn.owner].latch, body);
}

// Runs `body` with every partition latched, so that no lock is taken or freed.
template <typename Body>
void WithAllPartitions(const GraphGuard& latched, Body&& body, std::uint32_t first = 0) {
  if (first == kPartitions) return body();
  Latched(latched, latched.header().partitions[first].latch,
          [&] { WithAllPartitions(latched, body, first + 1); });
}

}  // namespace lockgraph::table
