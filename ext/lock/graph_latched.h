#pragma once

#include "lock/session.h"
#include "table/graph_guard.h"

namespace lockgraph::lock {

// Proof that a session holds the graph latch. UnderGraphLatch() gives one to its body. It does not
// pass for a Session&, as a function that takes one may block or take the latch again.
class GraphLatched : public table::GraphGuard {
 public:
  GraphLatched(const table::GraphGuard& guard, Session& session)
      : GraphGuard(guard), session_(session) {}
  GraphLatched(const GraphLatched&) = delete;

  operator const Session&() const { return session_; }
  [[nodiscard]] Session& session() const { return session_; }
  [[nodiscard]] const Txn& own() const { return session_.own(); }

 private:
  Session& session_;
};

}  // namespace lockgraph::lock

namespace lockgraph {
using lock::GraphLatched;
}  // namespace lockgraph
