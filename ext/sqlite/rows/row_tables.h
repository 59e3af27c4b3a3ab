#pragma once

// Ties row-locked tables to the connection's transaction and its space.

#include <memory>
#include <string_view>

#include "sqlite/connection/connection.h"

namespace lockgraph::sqlite {

void RegisterRowTables(const std::shared_ptr<Connection>& connection);

// lock_prepare_xact().
void PrepareAtCommit(Connection& connection, std::string_view txn, std::string_view note);

// Ends a prepared transaction that has rows to write. Returns false where it has left that to
// space::ResolveAnywhere().
bool ResolveWithRows(Connection& connection, std::string_view txn, bool commits);

}  // namespace lockgraph::sqlite
