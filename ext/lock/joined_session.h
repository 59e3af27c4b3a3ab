#pragma once

#include <cstdint>
#include <memory>

#include "lock/session.h"
#include "lock/space.h"

namespace lockgraph::lock {

// A session from its joining of a space to its leaving.
class JoinedSession : public Session {
 public:
  JoinedSession(std::shared_ptr<Space> joined, table::Interrupted interrupted,
                std::int64_t latch_timeout_ns = table::kLatchTimeoutNs);
  // Ends its transactions. In a forked child it leaves them to the parent.
  ~JoinedSession();
};

}  // namespace lockgraph::lock
