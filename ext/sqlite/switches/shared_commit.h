#pragma once

// switch_set() under `share_commits`: whoever commits next also makes the sets that are waiting.

#include <optional>
#include <string_view>

#include "sqlite/switches/input.h"
#include "sqlite/switches/set_board.h"

namespace lockgraph::sqlite {

bool MayShareCommit(Connection& connection);

// Empty for arguments that need the ordinary way, which also words their errors.
std::optional<PlainSet> ReadPlainSet(std::string_view device, Typed channel, Typed is_on);

// Returns the desired mask once the set is committed.
switches::Mask SetInSharedCommit(Connection& connection, const PlainSet& set);

}  // namespace lockgraph::sqlite
