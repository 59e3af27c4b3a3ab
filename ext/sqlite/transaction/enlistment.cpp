#include "sqlite/transaction/enlistment.h"

#include <new>
#include <utility>

#include "core/error.h"
#include "core/scoped_value.h"
#include "sqlite/connection/values.h"
#include "store/database.h"

namespace lockgraph::sqlite {
namespace {

// SQLite refuses to close while a statement is prepared, but first disconnects its tables. The
// statement pins its own table, so it takes a second one to hear of that.
constexpr const char* kClosingTable = "lockgraph_closing";

// SQLite gives only a plain error for a virtual table that was interrupted as it connected.
template <typename Body>
void Connecting(sqlite3* db, Body&& body) {
  try {
    body();
  } catch (const Error&) {
    if (store::IsInterrupted(db)) Fail(Cause::kInterrupted, kCannotFollow);
    throw;
  }
}

void RefuseIfQueryOnly(sqlite3* db) {
  store::Statement pragma(db, "PRAGMA query_only", std::string(kCannotFollow));
  if (pragma.Step() && pragma.Integer(0) != 0) {
    Fail(Cause::kInvalid, kCannotFollow, " under PRAGMA query_only; turn that off, open the ",
         "database read-only instead, or use lock_acquire()");
  }
}

// A prepare that fails would tell too. But it makes SQLite drop any schema that is out of date, and
// with it a row-locked table that is being created.
bool LacksEnlistedTable(sqlite3* db, const char* schema) {
  const std::string sql =
      Concat("SELECT 1 FROM ", schema, ".sqlite_master WHERE name = '", kEnlistedTable, "'");
  const auto stop_at_a_row = [](void*, int, char**, char**) { return 1; };
  return sqlite3_exec(db, sql.c_str(), stop_at_a_row, nullptr, nullptr) == SQLITE_OK;
}

}  // namespace

struct Enlistment::Callbacks {
  struct Owner {
    std::shared_ptr<Connection> connection;
    Enlistment& enlistment;
  };
  struct Instance : sqlite3_vtab {
    Enlistment& enlistment;
  };

  static Enlistment& Of(sqlite3_vtab* table) { return static_cast<Instance*>(table)->enlistment; }

  static int Connect(sqlite3* db, void* owner, int /*count*/, const char* const* /*arguments*/,
                     sqlite3_vtab** out, char** /*message*/) {
    sqlite3_vtab_config(db, SQLITE_VTAB_DIRECTONLY);
    const int status = sqlite3_declare_vtab(db, "CREATE TABLE x(unused)");
    if (status != SQLITE_OK) return status;
    *out = new (std::nothrow) Instance{{}, static_cast<Owner*>(owner)->enlistment};
    return *out != nullptr ? SQLITE_OK : SQLITE_NOMEM;
  }

  static int Disconnect(sqlite3_vtab* table) {
    delete static_cast<Instance*>(table);
    return SQLITE_OK;
  }

  static int Begin(sqlite3_vtab* table) {
    if (!Of(table).enlisted()) Of(table).enlisted_ = table;
    return SQLITE_OK;
  }

  template <typename Body>
  static int Tell(sqlite3_vtab* table, Body&& body) noexcept {
    if (Of(table).enlisted_ != table || Of(table).muted_) return SQLITE_OK;
    return Guarded(table->zErrMsg, [&] { body(Of(table).listener_); });
  }

  template <auto kEvent>
  static int TellLevel(sqlite3_vtab* table, int level) {
    return Tell(table, [&](Listener& listener) { (listener.*kEvent)(level); });
  }

  template <bool kCommitted>
  static int End(sqlite3_vtab* table) {
    if (Of(table).enlisted_ == table && Of(table).muted_) Of(table).enlisted_ = nullptr;
    return Tell(table, [&](Listener& listener) {
      Of(table).enlisted_ = nullptr;
      // A real rollback has ended the write by now.
      if (!kCommitted && Of(table).MayBeOpen()) return listener.OnLostTouch();
      listener.OnEnd(kCommitted);
    });
  }

  // A table that is always empty.
  static constexpr sqlite3_module EmptyModule() {
    return {
        .xConnect = Connect,
        .xBestIndex = [](sqlite3_vtab*, sqlite3_index_info*) { return SQLITE_OK; },
        .xDisconnect = Disconnect,
        .xOpen =
            [](sqlite3_vtab*, sqlite3_vtab_cursor** out) {
              *out = new (std::nothrow) sqlite3_vtab_cursor();
              return *out != nullptr ? SQLITE_OK : SQLITE_NOMEM;
            },
        .xClose =
            [](sqlite3_vtab_cursor* cursor) {
              delete cursor;
              return SQLITE_OK;
            },
        .xFilter = [](sqlite3_vtab_cursor*, int, const char*, int,
                      sqlite3_value**) { return SQLITE_OK; },
        .xEof = [](sqlite3_vtab_cursor*) { return 1; },
    };
  }

  static constexpr sqlite3_module EnlistedModule() {
    sqlite3_module module = EmptyModule();
    module.iVersion = 2;
    module.xCreate = [](sqlite3* db, void* owner, int count, const char* const* arguments,
                        sqlite3_vtab** out, char** message) {
      if (!static_cast<Owner*>(owner)->enlistment.busy_) return SQLITE_ERROR;
      const int status = Connect(db, owner, count, arguments, out, message);
      // Creating a table enlists it with no call of xBegin.
      return status == SQLITE_OK ? Begin(*out) : status;
    };
    module.xDestroy = [](sqlite3_vtab*) { return SQLITE_READONLY; };
    module.xUpdate = [](sqlite3_vtab*, int, sqlite3_value**, sqlite3_int64*) {
      return SQLITE_READONLY;
    };
    module.xBegin = Begin;
    module.xSync = [](sqlite3_vtab* table) {
      return Tell(table, [](Listener& listener) { listener.OnCommitting(); });
    };
    module.xCommit = End<true>;
    module.xRollback = End<false>;
    module.xSavepoint = TellLevel<&Listener::OnSavepoint>;
    module.xRelease = TellLevel<&Listener::OnRelease>;
    module.xRollbackTo = TellLevel<&Listener::OnRollbackTo>;
    return module;
  }

  static constexpr sqlite3_module ClosingModule() {
    sqlite3_module module = EmptyModule();
    module.xConnect = [](sqlite3* db, void* owner, int count, const char* const* arguments,
                         sqlite3_vtab** out, char** message) {
      const int status = Connect(db, owner, count, arguments, out, message);
      if (status == SQLITE_OK) Of(*out).hears_of_close_ = true;
      return status;
    };
    module.xDisconnect = [](sqlite3_vtab* table) {
      Of(table).hears_of_close_ = false;
      Of(table).statement_.Finalize();
      for (const auto& finalize : Of(table).on_close) finalize();
      return Disconnect(table);
    };
    return module;
  }
};

void Enlistment::Register(const std::shared_ptr<Connection>& connection) {
  static constexpr sqlite3_module kEnlisted = Callbacks::EnlistedModule();
  static constexpr sqlite3_module kClosing = Callbacks::ClosingModule();
  for (const auto& [name, module] :
       {std::pair(kEnlistedTable, &kEnlisted), std::pair(kClosingTable, &kClosing)}) {
    if (sqlite3_create_module_v2(
            db_, name, module, new Callbacks::Owner{connection, *this},
            [](void* owner) { delete static_cast<Callbacks::Owner*>(owner); }) != SQLITE_OK) {
      store::FailSql(db_, Concat("cannot register ", name));
    }
  }
}

bool Enlistment::MayBeOpen() const { return sqlite3_txn_state(db_, schema_) == SQLITE_TXN_WRITE; }

void Enlistment::HearOfClose() {
  if (hears_of_close_) return;
  const std::string sql = Concat("SELECT 1 FROM main.", kClosingTable);
  Connecting(db_, [&] { const store::Statement connects(db_, sql, std::string(kCannotFollow)); });
  if (!hears_of_close_) {
    Fail(Cause::kInvalid, kCannotFollow, ", as the database has a table named ", kClosingTable);
  }
}

void Enlistment::Prepare() {
  if (statement_.prepared()) return;
  const ScopedValue busy(busy_, true);
  HearOfClose();
  Connecting(db_, [&] {
    schema_ = FindSchemaToEnlistIn(db_);
    const std::string sql = Concat("DELETE FROM ", schema_, ".", kEnlistedTable, " WHERE 0");
    int status = LacksEnlistedTable(db_, schema_) ? SQLITE_ERROR : statement_.Prepare(sql);
    if (status == SQLITE_ERROR) {
      RefuseIfQueryOnly(db_);
      CreateEnlistedTable(db_, schema_);
      status = statement_.Prepare(sql);
    }
    if (status != SQLITE_OK) store::FailSql(db_, kCannotFollow);
  });
}

void Enlistment::Enlist() {
  const ScopedValue busy(busy_, true);
  Prepare();
  int status = statement_.Run();
  if (status == SQLITE_ERROR) {
    // The private database was detached, or the table's creation rolled back.
    statement_.Finalize();
    Prepare();
    status = statement_.Run();
  }
  if (status == SQLITE_READONLY) RefuseIfQueryOnly(db_);
  if (status != SQLITE_OK || !enlisted()) store::FailSql(db_, kCannotFollow);
}

}  // namespace lockgraph::sqlite
