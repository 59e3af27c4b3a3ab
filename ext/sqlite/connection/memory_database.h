#pragma once

#include "space/open.h"
#include "store/api.h"

namespace lockgraph::sqlite {

// For a connection whose main database has no file. Connections that share the database, through
// a shared cache or a memdb name, get the same address.
space::MemoryDatabase IdentifyMemoryDatabase(sqlite3* db);

}  // namespace lockgraph::sqlite
