#pragma once

// Prepared transactions that have rows to write. docs/rows.md describes their tables in the durable
// file, which the first of them adds.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/write_set.h"
#include "durable/durable_file.h"
#include "lock/session.h"
#include "twophase/prepared_store.h"

namespace lockgraph::twophase {

// Part of a prepare.
void StoreWrites(const durable::Durable& durable, TxnId id, const WriteSet& writes);

std::optional<WriteSet> LoadWrites(Session& session, std::string_view name);
std::vector<std::int64_t> MarksOfWrites(Session& session);
// From then on it cannot be rolled back. Returns false where it has ended.
bool DecideWrites(Session& session, std::int64_t mark);

// The ids of all transactions in doubt, and the names of those among them that are decided.
std::vector<TxnId> FindInDoubt(Session& session);
std::vector<std::string> FindDecided(Session& session, const std::vector<TxnId>& ids);

// Part of a resolution. Unless the rows are `dealt_with`, it refuses one that would lose them.
void DropWrites(const durable::Durable& durable, TxnId id, std::string_view name,
                Resolution resolution, bool dealt_with);

}  // namespace lockgraph::twophase
