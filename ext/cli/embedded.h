#pragma once

struct sqlite3;

namespace lockgraph::cli {

// Opens a database with the linked-in extension loaded. The first call also
// hands SQLite's interface to the rest of ext/. The caller closes the connection.
sqlite3* OpenWithExtension(const char* path = ":memory:");

}  // namespace lockgraph::cli
