#pragma once

// A commit with a rollback journal, and a checkpoint, wait for a file's readers. Reading takes no
// name, so those waits are not edges of the graph. Instead each slot notes the files that it reads,
// and the one that waits looks for a reader among those that wait for it.

#include <cstdint>
#include <string_view>

#include "lock/session.h"

namespace lockgraph::deadlock {

// The file's bits in Slot::files_read, from its `sqlite:read:` name.
std::uint64_t FileBits(std::string_view read_name);

// Whether a reader of the file waits for this connection, directly or not. If so it records the
// deadlock, and the caller must stop waiting. If not, others' searches follow this wait until the
// caller clears Slot::awaits_readers.
bool DeadlocksWithReader(Session& session, std::string_view read_name);

}  // namespace lockgraph::deadlock
