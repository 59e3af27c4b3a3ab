#pragma once

// Gives a connection the virtual table through which it enlists, without disturbing the statements
// that are running.
//
// Writing to a table locks its database, so ours lives in a private one in memory. Where SQLite
// reads URIs, that is attached ready-made, and is no change of schema. Otherwise the table is
// created in place: in the private database, or in `temp` where none can be attached.

#include <string_view>

#include "store/api.h"

namespace lockgraph::sqlite {

constexpr const char* kPrivateSchema = "lockgraph_private";
// Also the name of its module.
constexpr const char* kEnlistedTable = "lockgraph_enlistment";
constexpr std::string_view kCannotFollow = "cannot follow the SQL transaction";

// Attaches the private database if that is possible, and returns the schema for the table.
const char* FindSchemaToEnlistIn(sqlite3* db);

// For a schema that does not have it.
void CreateEnlistedTable(sqlite3* db, std::string_view schema);

}  // namespace lockgraph::sqlite
