#pragma once

// `run` starts a keeper, and the keeper starts the command:
//
//     lockgraph run      the holder; in the caller's process group, so it gets the caller's signals
//     └─ lock-keeper     in a session of its own, so it gets none of them
//        └─ COMMAND      in the caller's process group, so it has the terminal
//
// Both are subreapers and share the InUse. Whichever is killed, the other ends the command's tree,
// and the lock passes on only after that.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "run/grant.h"

namespace lockgraph::cli {

// The transaction of the run whose keeper has this title.
std::string TxnOfKeeper(std::string_view title);

// Returns the command's exit status, or nothing where the grant ceased to stand. What the command
// started is gone by then, unless it exited unasked.
std::optional<int> RunWithKeeper(const std::vector<std::string>& command, const Grant& grant,
                                 const InUse& in_use, std::int64_t grace_ns,
                                 std::int64_t min_hold_ns);

}  // namespace lockgraph::cli
