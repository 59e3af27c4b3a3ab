#include "rows/module/module.h"

#include "core/error.h"
#include "core/sql_tokens.h"
#include "rows/module/front.h"

namespace lockgraph::rows {
namespace {

constexpr std::string_view kUsage =
    "CREATE VIRTUAL TABLE temp.name USING lock_rows(schema.table, site = name)";

// A name as people type a site's: bare, with hyphens and the like, or in quotes.
std::string ReadRest(const SqlTokens& tokens, std::size_t at) {
  return tokens.size() == at + 1 ? tokens.Name(at) : std::string(tokens.Text({at, tokens.size()}));
}

Target ParseTarget(std::span<const char* const> arguments) {
  if (arguments.empty()) Fail(Cause::kInvalid, "lock_rows needs a table, as in ", kUsage);
  Target target;
  const SqlTokens table(arguments.front());
  if (table.size() == 3 && table.Is(1, ".")) {
    target = {LowerCase(table.Name(0)), table.Name(2)};
  } else if (table.size() == 1) {
    target.table = table.Name(0);
  } else {
    Fail(Cause::kInvalid, Quote(arguments.front()), " is not a table's name; the call is ", kUsage);
  }
  for (const char* argument : arguments.subspan(1)) {
    const SqlTokens option(argument);
    if (option.size() < 3 || !option.Is(0, "site") || !option.Is(1, "=")) {
      Fail(Cause::kInvalid, "lock_rows has no option ", Quote(argument), "; the call is ", kUsage);
    }
    target.site = ReadRest(option, 2);
  }
  if (target.schema == "temp") {
    Fail(Cause::kInvalid,
         "no other connection can see a temporary table, so it needs no row locks");
  }
  if (sqlite3_api->table_column_metadata == nullptr) {
    Fail(Cause::kInvalid, "row-locked tables need a SQLite with sqlite3_table_column_metadata()");
  }
  return target;
}

template <typename Body>
int Guarded(Workspace& workspace, char*& message, Body&& body) noexcept {
  try {
    try {
      body();
      return SQLITE_OK;
    } catch (const Redefined&) {
      Fail(Cause::kConflict, "the schema has changed during the statement; try again");
    }
  } catch (...) {
    return workspace.host().Report(message);
  }
}

template <typename Body>
int OnFront(sqlite3_vtab* table, Body&& body) noexcept {
  auto& front = *static_cast<Front*>(table);
  return Guarded(front.workspace(), front.zErrMsg, [&] { body(front); });
}

template <typename Body>
int OnCursor(sqlite3_vtab_cursor* cursor, Body&& body) noexcept {
  const int status = OnFront(cursor->pVtab, [&](Front&) { body(*static_cast<Cursor*>(cursor)); });
  if (status != SQLITE_OK) static_cast<Front*>(cursor->pVtab)->workspace().AfterFailedRead();
  return status;
}

void TakeUpDefinition(Table& table, bool must) {
  try {
    table.CheckAttached();
    table.Refresh();
  } catch (const Redefined&) {
    // That is what was wanted.
  } catch (const std::exception&) {
    // A statement that uses the table gets the error.
    if (must) throw;
  }
}

template <bool kIsNew>
int Connect(sqlite3* db, void* owner, int count, const char* const* words, sqlite3_vtab** out,
            char** message) noexcept {
  Workspace& workspace = **static_cast<std::shared_ptr<Workspace>*>(owner);
  return Guarded(workspace, *message, [&] {
    const std::span arguments(words, static_cast<std::size_t>(count));
    if (!SameName(arguments[1], "temp")) {
      Fail(Cause::kInvalid,
           "a row-locked table is one connection's own, so it must be temporary: ", kUsage);
    }
    const Target target = ParseTarget(arguments.subspan(3));
    const OpenTable open = workspace.Open(LowerCase(arguments[2]), target, kIsNew);
    TakeUpDefinition(*open.table, kIsNew);
    auto front = std::make_unique<Front>(workspace, arguments[2], open);
    if (sqlite3_declare_vtab(db, front->Declaration().c_str()) != SQLITE_OK) RaiseLastError(db);
    sqlite3_vtab_config(db, SQLITE_VTAB_CONSTRAINT_SUPPORT, 1);
    if (kIsNew) {
      workspace.host().Prepare(target.site);
      // Raises where no other connection would see its locks.
      std::ignore = open.table->file().LockName();
    }
    *out = front.release();
  });
}

int Update(sqlite3_vtab* table, int count, sqlite3_value** arguments,
           sqlite3_int64* rowid) noexcept {
  bool is_ignored = false;
  bool is_resolvable = false;
  const int status = OnFront(table, [&](Front& front) {
    try {
      is_ignored = !front.Update({arguments, static_cast<std::size_t>(count)}, *rowid);
    } catch (const ResolvableError&) {
      is_resolvable = true;
      throw;
    }
  });
  if (is_ignored) return SQLITE_CONSTRAINT;
  if ((status & 0xff) != SQLITE_CONSTRAINT || is_resolvable || count == 1) return status;
  // SQLite would apply the statement's conflict clause to it, which a foreign key must escape.
  const int mode = sqlite3_vtab_on_conflict(static_cast<Front*>(table)->workspace().host().db());
  return mode == SQLITE_ABORT || mode == SQLITE_REPLACE ? status : SQLITE_ERROR;
}

constexpr sqlite3_module kModule = {
    .iVersion = 1,
    .xCreate = Connect<true>,
    .xConnect = Connect<false>,
    .xBestIndex =
        [](sqlite3_vtab* table, sqlite3_index_info* info) {
          return OnFront(table, [&](Front& front) { front.BestIndex(*info); });
        },
    .xDisconnect =
        [](sqlite3_vtab* table) {
          delete static_cast<Front*>(table);
          return SQLITE_OK;
        },
    .xDestroy =
        [](sqlite3_vtab* table) {
          return OnFront(table, [](Front& front) {
            front.workspace().Drop(LowerCase(front.name()));
            delete &front;
          });
        },
    .xOpen =
        [](sqlite3_vtab* table, sqlite3_vtab_cursor** out) {
          return OnFront(table, [&](Front& front) { *out = new Cursor(front); });
        },
    .xClose =
        [](sqlite3_vtab_cursor* cursor) {
          delete static_cast<Cursor*>(cursor);
          return SQLITE_OK;
        },
    .xFilter =
        [](sqlite3_vtab_cursor* cursor, int plan, const char*, int count,
           sqlite3_value** arguments) {
          return OnCursor(cursor, [&](Cursor& it) {
            it.Filter(plan, {arguments, static_cast<std::size_t>(count)});
          });
        },
    .xNext =
        [](sqlite3_vtab_cursor* cursor) { return OnCursor(cursor, [](Cursor& it) { it.Next(); }); },
    .xEof =
        [](sqlite3_vtab_cursor* cursor) { return static_cast<Cursor*>(cursor)->IsAtEnd() ? 1 : 0; },
    .xColumn =
        [](sqlite3_vtab_cursor* cursor, sqlite3_context* context, int column) {
          return OnCursor(cursor, [&](Cursor& it) { it.Column(context, column); });
        },
    .xRowid =
        [](sqlite3_vtab_cursor* cursor, sqlite3_int64* rowid) {
          return OnCursor(cursor, [&](Cursor& it) { *rowid = it.Rowid(); });
        },
    .xUpdate = Update,
    .xRename =
        [](sqlite3_vtab* table, const char*) {
          return OnFront(table, [](Front& front) {
            Fail(Cause::kInvalid, Quote(front.name()),
                 " is a row-locked table; drop it and create ",
                 "another, or name the stored table's schema to rename that");
          });
        },
};

}  // namespace

void RegisterModule(std::shared_ptr<Workspace> workspace) {
  using Owner = std::shared_ptr<Workspace>;
  sqlite3* db = workspace->host().db();
  if (sqlite3_create_module_v2(db, "lock_rows", &kModule, new Owner(std::move(workspace)),
                               [](void* owner) { delete static_cast<Owner*>(owner); }) !=
      SQLITE_OK) {
    store::FailSql(db, "cannot register lock_rows");
  }
}

}  // namespace lockgraph::rows
