#include "sqlite/enlistment.h"

#include <new>
#include <utility>

#include "core/error.h"
#include "sqlite/values.h"
#include "store/database.h"

namespace lockgraph::sqlite {
namespace {

constexpr const char* kEnlistedTable = "lockgraph_enlistment";
// SQLite refuses to close while a statement is prepared, but first disconnects its tables. The
// statement pins its own table, so it takes a second one to hear of that.
constexpr const char* kClosingTable = "lockgraph_closing";
constexpr const char* kCannotFollow = "cannot follow the SQL transaction";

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

std::string EncodingOf(sqlite3* db) {
  store::Statement pragma(db, "PRAGMA encoding", kCannotFollow);
  pragma.Step();
  return std::string(pragma.Bytes(0));
}

// Swaps in a ready-made database, as a CREATE would disturb the statements that are running.
void MakeEnlistedTable(sqlite3* db) {
  const std::string_view table = kEnlistedTable;
  const store::Database maker = store::Open(":memory:");
  store::Execute(
      maker.get(),
      Concat("PRAGMA page_size = 512; PRAGMA encoding = '", EncodingOf(db),
             "'; PRAGMA writable_schema = ON; INSERT INTO sqlite_schema VALUES ('table', '", table,
             "', '", table, "', 0, 'CREATE VIRTUAL TABLE ", table, " USING ", table, "')"),
      kCannotFollow);
  sqlite3_int64 size = 0;
  unsigned char* image = sqlite3_serialize(maker.get(), "main", &size, 0);
  if (image == nullptr) throw std::bad_alloc();
  const int status =
      sqlite3_deserialize(db, kPrivateSchema, image, size, size,
                          SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_RESIZEABLE);
  if (status == SQLITE_OK) return;
  if (sqlite3_txn_state(db, kPrivateSchema) <= SQLITE_TXN_NONE) store::FailSql(db, kCannotFollow);
  // With two statements reading, ATTACH left a read open, and newer versions then refuse the swap.
  store::Execute(db, Concat("CREATE VIRTUAL TABLE ", kPrivateSchema, ".", table, " USING ", table),
                 kCannotFollow);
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
    if (Of(table).enlisted_ != table) return SQLITE_OK;
    return Guarded(table->zErrMsg, [&] { body(Of(table).listener_); });
  }

  template <auto kEvent>
  static int TellLevel(sqlite3_vtab* table, int level) {
    return Tell(table, [&](Listener& listener) { (listener.*kEvent)(level); });
  }

  template <bool kCommitted>
  static int End(sqlite3_vtab* table) {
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
      if (std::string_view(arguments[1]) != kPrivateSchema) return SQLITE_ERROR;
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
      Of(table).Finalize();
      if (Of(table).on_close) Of(table).on_close();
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

bool Enlistment::MayBeOpen() const {
  return sqlite3_txn_state(db_, kPrivateSchema) == SQLITE_TXN_WRITE;
}

void Enlistment::HearOfClose() {
  if (hears_of_close_) return;
  const std::string sql = Concat("SELECT 1 FROM main.", kClosingTable);
  Connecting(db_, [&] { const store::Statement connects(db_, sql, kCannotFollow); });
  if (!hears_of_close_) {
    Fail(Cause::kInvalid, kCannotFollow, ", as the database has a table named ", kClosingTable);
  }
}

void Enlistment::Prepare() {
  if (statement_ != nullptr) return;
  HearOfClose();
  if (sqlite3_txn_state(db_, kPrivateSchema) < 0) {
    store::Execute(db_, Concat("ATTACH ':memory:' AS ", kPrivateSchema),
                   Concat(kCannotFollow, ", which takes one attached database"));
  }
  const std::string sql = Concat("DELETE FROM ", kPrivateSchema, ".", kEnlistedTable, " WHERE 0");
  const auto prepare = [&] {
    return sqlite3_prepare_v3(db_, sql.c_str(), -1, SQLITE_PREPARE_PERSISTENT, &statement_,
                              nullptr);
  };
  Connecting(db_, [&] {
    int status = prepare();
    if (status == SQLITE_ERROR) {
      MakeEnlistedTable(db_);
      status = prepare();
    }
    if (status != SQLITE_OK) store::FailSql(db_, kCannotFollow);
  });
}

void Enlistment::Enlist() {
  const auto run = [&] {
    Prepare();
    sqlite3_step(statement_);
    return sqlite3_reset(statement_);
  };
  int status = run();
  if (status == SQLITE_ERROR) {
    // The private database was detached, or its table's creation rolled back.
    Finalize();
    status = run();
  }
  if (status == SQLITE_READONLY) {
    Fail(Cause::kInvalid, kCannotFollow, " under PRAGMA query_only; turn that off, open the ",
         "database read-only instead, or use lock_acquire()");
  }
  if (status != SQLITE_OK || !enlisted()) store::FailSql(db_, kCannotFollow);
}

void Enlistment::Finalize() noexcept {
  store::FinalizeKept(db_, std::exchange(statement_, nullptr));
}

}  // namespace lockgraph::sqlite
