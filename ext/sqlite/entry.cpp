#include <map>

#include "os/boot.h"
#include "sqlite/binding/features.h"
#include "sqlite/queue/write_queue.h"
#include "sqlite/rows/row_tables.h"
#include "sqlite/transaction/transaction.h"

namespace lockgraph::sqlite {
namespace {

constexpr int kOldestSqlite = 3'040'000;

// Guarded by os::HoldOffForks(). Never destroyed, as a host may close connections while it exits.
std::map<sqlite3*, std::weak_ptr<Connection>>& Loaded() {
  static auto& loaded = *new std::map<sqlite3*, std::weak_ptr<Connection>>();
  return loaded;
}

void Forget(sqlite3* db) {
  const auto guard = os::HoldOffForks();
  Loaded().erase(db);
}

void Load(sqlite3* db) {
  {
    // A second load must not replace the functions: the connection's locks would go with them.
    const auto guard = os::HoldOffForks();
    if (!Loaded()[db].expired()) return;
  }
  // Before any deadline is worked out, which may be before a space is joined.
  os::ReadClockOffsets();
  const std::shared_ptr<Connection> connection(new Connection(db), [](Connection* ended) {
    Forget(ended->db());
    delete ended;
  });
  connection->Adopt(std::make_shared<Transaction>(*connection),
                    std::make_shared<WriteQueue>(*connection));
  RegisterRowTables(connection);
  for (const auto group : kFunctionGroups) RegisterFunctions(connection, group());
  for (const auto group : kTableGroups) RegisterTables(connection, group());
  connection->transaction().enlistment().Register(connection);
  const auto guard = os::HoldOffForks();
  Loaded()[db] = connection;
}

void AdoptApi(const sqlite3_api_routines* api) {
  if (api->libversion_number() < kOldestSqlite) {
    Fail(Cause::kInvalid, "this is SQLite ", api->libversion(), ", and 3.40 or newer is needed");
  }
  // These are the only entries that a build option can leave out and that loading needs.
  if (api->create_module_v2 == nullptr || api->declare_vtab == nullptr ||
      api->vtab_config == nullptr || api->vtab_collation == nullptr ||
      api->vtab_on_conflict == nullptr || api->vtab_in == nullptr ||
      api->vtab_in_first == nullptr || api->vtab_in_next == nullptr) {
    Fail(Cause::kInvalid, "this SQLite was built with SQLITE_OMIT_VIRTUALTABLE, and virtual ",
         "tables are needed");
  }
  const auto guard = os::HoldOffForks();
  if (sqlite3_api == nullptr) sqlite3_api = api;
  if (sqlite3_api != api) {
    Fail(Cause::kInvalid, "another copy of SQLite in this process has loaded this file; ",
         "load a copy of the file under another path");
  }
}

}  // namespace
}  // namespace lockgraph::sqlite

extern "C" [[gnu::visibility("default")]] int sqlite3_lockgraph_init(
    sqlite3* db, char** message, const sqlite3_api_routines* api) noexcept {
  try {
    lockgraph::sqlite::AdoptApi(api);
    lockgraph::sqlite::Load(db);
    return SQLITE_OK;
  } catch (...) {
    if (message != nullptr)
      *message = api->mprintf("%s", lockgraph::sqlite::CurrentFailure().message);
    return SQLITE_ERROR;
  }
}
