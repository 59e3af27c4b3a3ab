#pragma once

struct sqlite3;

namespace lockgraph::cli {

// Opens an in-memory database with the linked-in extension loaded. The first call also
// hands SQLite's interface to the rest of ext/. The caller closes the connection.
sqlite3* OpenWithExtension();

}  // namespace lockgraph::cli
