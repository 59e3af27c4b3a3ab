// Makes memory run out somewhere in a whole SQL transaction. The application then carries on as it
// may after any error, and the tables must come out as plain SQLite leaves them after one run.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "core/text.h"
#include "crash/shortage.h"
#include "environment.h"
#include "host/connection.h"

namespace lockgraph::crash {
namespace {

struct Script {
  const char* name;
  const char* setup;
  // Between BEGIN and COMMIT. Those that call the extension are left out on plain SQLite.
  std::vector<const char*> statements;
  bool is_prepared = false;
};

void PrintTo(const Script& script, std::ostream* out) { *out << script.name; }

constexpr const char* kShop = R"(
    CREATE TABLE item(id INTEGER PRIMARY KEY, name TEXT UNIQUE, stock CHECK (stock IS NOT NULL));
    CREATE TABLE sale(id INTEGER PRIMARY KEY, item REFERENCES item ON DELETE CASCADE, n DEFAULT 1);
    CREATE INDEX sale_of ON sale(item);
    CREATE TABLE branch.till(name PRIMARY KEY, cash) WITHOUT ROWID;
    INSERT INTO item VALUES (1, 'tea', 0), (2, 'rice', 0), (3, 'salt', 0);
    INSERT INTO till VALUES ('front', 0))";
constexpr const char* kShopContents = R"(
    SELECT (SELECT json_group_array(json_array(id, name, stock)) FROM main.item) ||
           (SELECT json_group_array(json_array(id, item, n)) FROM main.sale) || cash FROM till)";
constexpr const char* kRowLocks = R"(
    CREATE VIRTUAL TABLE temp.item USING lock_rows(item);
    CREATE VIRTUAL TABLE temp.sale USING lock_rows(sale);
    CREATE VIRTUAL TABLE temp.till USING lock_rows(branch.till))";
constexpr const char* kSell = "UPDATE item SET stock = stock - 1 WHERE id < 3";
constexpr const char* kTakeCash = "UPDATE till SET cash = cash + 1 WHERE name = 'front'";
// How read committed stops a statement whose transaction it could not begin again.
constexpr const char* kNotReopened = "interrupted";
// ROLLBACK TO cannot fail, so the next statement tells of rows that it could not take back.
constexpr const char* kNotUndone = "changes incomplete; roll back and try again";

std::vector<Script> AllScripts() {
  return {
      {"Rows",
       kRowLocks,
       {kSell, "DELETE FROM item WHERE name = 'salt'", "SAVEPOINT s", "UPDATE item SET stock = 99",
        "ROLLBACK TO s", "REPLACE INTO item VALUES (3, 'salt', 5)",
        "INSERT INTO sale(id, item) SELECT id, 3 FROM item"}},
      {"RowsInTwoFiles", kRowLocks, {kSell, kTakeCash}},
      {"PreparedRows", kRowLocks, {kSell, kTakeCash, "SELECT lock_prepare_xact('T')"}, true},
      {"ReadCommitted",
       "SELECT lock_config('isolation', 'read-committed'), lock_queue_writes(5000)",
       {"SELECT lock_acquire_xact('a')", "SELECT * FROM item", "SAVEPOINT s",
        "SELECT count(*) FROM sale", "UPDATE item SET stock = 99", "ROLLBACK TO s", kSell}}};
}

class TransactionAllocation : public testing::TestWithParam<Script> {
 protected:
  static void SetUpTestSuite() { MakeSqliteShareTheShortage(); }

  TransactionAllocation() {
    Attach(observer_);
    observer_.Execute(Concat("PRAGMA journal_mode = WAL;", kShop));
    plain_.Execute(Concat("PRAGMA foreign_keys = ON; ATTACH ':memory:' AS branch;", kShop));
  }

  std::int64_t RunDuring(Shortage planned) {
    host::Connection caller(database_.path());
    Attach(caller);
    // Only a lock that has been left behind makes it wait.
    caller.Text("SELECT lock_config('timeout_ms', 5000)");
    caller.Execute(GetParam().setup);
    planned_ = planned;
    const std::string before = observer_.Text(kShopContents);
    if (!Transact(caller)) {
      sqlite3_exec(caller.get(), "ROLLBACK", nullptr, nullptr, nullptr);
      EXPECT_EQ(observer_.Text(kShopContents), before) << "a failed transaction has left a change";
      EXPECT_TRUE(Transact(caller));
    }
    if (GetParam().is_prepared && !Run(caller, "SELECT lock_commit('T')") &&
        observer_.Number("SELECT count(*) FROM lock_transactions WHERE txn = 'T'") != 0) {
      EXPECT_TRUE(Run(caller, "SELECT lock_commit('T')"));
    }
    // This finishes a commit that was decided and could not be written.
    caller.Execute("BEGIN; SELECT * FROM item, till; COMMIT");

    plain_.Execute("BEGIN");
    for (const std::string sql : GetParam().statements) {
      if (sql.find("lock_") == std::string::npos) plain_.Execute(sql);
    }
    plain_.Execute("COMMIT");
    EXPECT_EQ(observer_.Text(kShopContents), plain_.Text(kShopContents));
    EXPECT_EQ(observer_.Text("SELECT group_concat(name) FROM lock_table"), "");
    return planned_.asked;
  }

 private:
  void Attach(host::Connection& db) const {
    db.Execute(Concat("ATTACH '", database_.path(), R"(-branch' AS branch;
        PRAGMA foreign_keys = ON; PRAGMA synchronous = OFF; PRAGMA branch.synchronous = OFF)"));
  }

  // The shortage ends with the first error.
  bool Run(host::Connection& db, const char* sql) {
    shortage = &planned_;
    const int status = sqlite3_exec(db.get(), sql, nullptr, nullptr, nullptr);
    shortage = nullptr;
    if (status == SQLITE_OK) return true;
    const std::string message = sqlite3_errmsg(db.get());
    if (planned_.first_refused == Shortage().first_refused) {
      EXPECT_THAT(message,
                  testing::AnyOf(testing::StartsWith("lockgraph: conflict: "), kNotReopened))
          << sql;
    } else {
      EXPECT_GT(planned_.asked, planned_.first_refused) << sql << ": " << message;
      EXPECT_THAT(message, testing::AnyOf(testing::EndsWith("out of memory"), "SQL logic error",
                                          kNotReopened, testing::EndsWith(kNotUndone)))
          << sql;
    }
    planned_ = {};
    return false;
  }

  // A statement that fails is tried again, if its transaction is still open.
  bool Transact(host::Connection& db) {
    const auto run = [&](const char* sql) {
      return Run(db, sql) || (sqlite3_get_autocommit(db.get()) == 0 && Run(db, sql));
    };
    return Run(db, "BEGIN") && std::ranges::all_of(GetParam().statements, run) && run("COMMIT");
  }

  host::ScratchDatabase database_;
  host::Connection observer_{database_.path()};
  host::Connection plain_{":memory:"};
  Shortage planned_;
};

TEST_P(TransactionAllocation, TakesEffectWhollyAndOnce) {
  // There are thousands of allocations, and an attempt may sync several files.
  ForEachShortage([&](const Shortage& planned) { return RunDuring(planned); },
                  environment::Scaled(10));
}

TEST(RowLockedTable, ChecksRowsAgainAfterMemoryRanOutWhileItDidNot) {
  MakeSqliteShareTheShortage();
  host::Connection db(":memory:");
  db.Execute("CREATE TABLE t(x CHECK (x > 0)); CREATE VIRTUAL TABLE temp.t USING lock_rows(t)");
  const auto attempt = [&](Shortage planned) {
    db.Execute("PRAGMA ignore_check_constraints = ON; BEGIN; INSERT INTO t VALUES (0)");
    host::Statement insert = db.Prepare("INSERT INTO t VALUES (0)");
    shortage = &planned;
    sqlite3_step(insert.get());
    shortage = nullptr;
    insert.reset();
    sqlite3_exec(db.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    db.Execute("PRAGMA ignore_check_constraints = OFF");
    EXPECT_THROW(db.Execute("INSERT INTO t VALUES (0)"), host::SqlError);
    return planned.asked;
  };
  ForEachShortage(attempt, kEveryOne);
}

// A statement that writes several rows begins with a savepoint of its own.
TEST(FailedStatement, KeepsTheEarlierLocksAndRowsOfItsTransaction) {
  MakeSqliteShareTheShortage();
  for (const char* setup : {"", "CREATE VIRTUAL TABLE temp.t USING lock_rows(t)"}) {
    const auto attempt = [&](Shortage planned) {
      host::Connection db(":memory:");
      db.Execute(Concat("CREATE TABLE t(x INTEGER PRIMARY KEY);", setup,
                        "; BEGIN; SELECT lock_acquire_xact('a'); INSERT INTO t VALUES (1)"));
      host::Statement insert = db.Prepare("INSERT INTO t VALUES (2), (3)");
      shortage = &planned;
      sqlite3_step(insert.get());
      shortage = nullptr;
      insert.reset();
      if (sqlite3_get_autocommit(db.get()) != 0) return planned.asked;
      EXPECT_EQ(db.Number("SELECT count(*) FROM lock_table WHERE name = 'a'"), 1);
      if (sqlite3_exec(db.get(), "COMMIT", nullptr, nullptr, nullptr) == SQLITE_OK) {
        EXPECT_THAT(db.Text("SELECT group_concat(x) FROM t"), testing::AnyOf("1", "1,2,3"));
      }
      return planned.asked;
    };
    ForEachShortage(attempt, kEveryOne);
  }
}

INSTANTIATE_TEST_SUITE_P(Scripts, TransactionAllocation, testing::ValuesIn(AllScripts()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace lockgraph::crash
