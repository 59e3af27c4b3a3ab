#pragma once

// Prepared transactions that have rows to write. docs/rows.md describes their tables in the durable
// file, which the first of them adds. No latch may be held.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/write_set.h"
#include "space/prepared_store.h"
#include "space/session.h"

namespace lockgraph::space {

// Moves the connection's transaction-scoped holds to a new named transaction, and prepares that
// with these rows. Returns its name, which is made up where none is given.
std::string PrepareWrites(Session& session, const std::optional<std::string>& name,
                          std::string_view note, const WriteSet& writes);

std::optional<WriteSet> LoadWrites(Session& session, std::string_view name);
std::vector<std::int64_t> MarksOfWrites(Session& session);
// From then on it cannot be rolled back. Returns false where it has ended.
bool DecideWrites(Session& session, std::int64_t mark);
// Ends it, unless someone else has. The caller has dealt with its rows.
void ResolveWrites(Session& session, std::int64_t mark, Resolution resolution);

// The ids of all transactions in doubt, and the names of those among them that are decided.
std::vector<TxnId> FindInDoubt(Session& session);
std::vector<std::string> FindDecided(Session& session, const std::vector<TxnId>& ids);

// Part of a resolution. Unless the rows are `dealt_with`, it refuses one that would lose them.
void DropWrites(const Durable& durable, TxnId id, std::string_view name, Resolution resolution,
                bool dealt_with);

}  // namespace lockgraph::space
