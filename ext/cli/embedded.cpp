#include "embedded.h"

#include <sqlite3.h>

#include "core/error.h"

extern "C" int sqlite3_lockgraph_init(sqlite3*, char**, const sqlite3_api_routines*) noexcept;

namespace lockgraph::cli {

sqlite3* OpenWithExtension(const char* path) {
  // Only SQLite can give an entry point its table of functions.
  const auto entry = reinterpret_cast<void (*)()>(sqlite3_lockgraph_init);
  sqlite3_auto_extension(entry);
  sqlite3* db = nullptr;
  const int status = sqlite3_open_v2(path, &db, SQLITE_OPEN_READWRITE, nullptr);
  sqlite3_cancel_auto_extension(entry);
  if (status == SQLITE_OK) return db;
  const std::string reason = sqlite3_errmsg(db);
  sqlite3_close(db);
  Fail(Cause::kIo, "cannot start SQLite: ", reason);
}

}  // namespace lockgraph::cli
