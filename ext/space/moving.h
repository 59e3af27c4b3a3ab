#pragma once

#include <memory>

#include "lock/joined_session.h"
#include "lock/space.h"

namespace lockgraph::space {

// The session that takes the place of `old` in another space, with its priority and label. Raises
// where the connection would lose anything by leaving.
std::unique_ptr<lock::JoinedSession> MoveSession(Session& old, std::shared_ptr<lock::Space> to);

}  // namespace lockgraph::space
