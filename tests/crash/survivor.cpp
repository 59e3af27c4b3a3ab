#include "crash/survivor.h"

#include <gtest/gtest.h>

namespace lockgraph::crash {

Survivor::Survivor() { db_.Text("SELECT lock_begin('W'), lock_begin('V')"); }

void Survivor::ExpectWholeTable() {
  EXPECT_EQ(db_.Number("SELECT lock_acquire('kept', 0)"), kept_token_);
  EXPECT_EQ(db_.Number("SELECT lock_release('kept') + lock_release('kept')"), 2);
  std::int64_t last_token = 0;
  const bool w_first = db_.Text("SELECT lock_wait('W', 0)") == "granted";
  for (const std::string txn : {w_first ? "'W'" : "'V'", w_first ? "'V'" : "'W'"}) {
    EXPECT_EQ(db_.Text("SELECT lock_wait(" + txn + ", 10000)"), "granted");
    EXPECT_EQ(db_.Number(R"(SELECT count(*) FROM lock_table AS one JOIN lock_table AS other
                            USING (name, state) WHERE state = 'granted' AND one.txn <> other.txn
                            AND one.mode = 'X')"),
              0);
    last_token = std::max(
        last_token, db_.Number("SELECT ifnull(max(token), 0) FROM lock_table WHERE name = 'a'"));
    db_.Text("SELECT lock_commit(" + txn + ")");
  }
  EXPECT_EQ(db_.Text("SELECT group_concat(name || ' ' || txn) FROM lock_table"), "");
  EXPECT_EQ(db_.Text("SELECT group_concat(txn) FROM lock_transactions WHERE txn <> lock_self()"),
            "");
  EXPECT_GT(db_.Number("SELECT lock_try('a')"), last_token);
  EXPECT_EQ(db_.Number(R"(SELECT count(lock_acquire(value, 0))
                           FROM json_each('["b", "orphan", "kept", 1, 2, 3, 4, 5, 6, 7]'))"),
            10);
  EXPECT_EQ(db_.Number("SELECT lock_release_all()"), 11);
  ExpectNoLeak();
}

// Only the history of deadlocks may have grown, and each entry here takes the same room.
void Survivor::ExpectNoLeak() {
  MakeDeadlock(db_);
  const std::int64_t records = view_.CountRecords();
  const std::int64_t entries = db_.Number("SELECT count(*) FROM lock_deadlocks");
  MakeDeadlock(db_);
  EXPECT_EQ(records, entries * (view_.CountRecords() - records));
}

void MakeDeadlock(host::Connection& db) {
  EXPECT_EQ(db.Text(R"(SELECT lock_begin('W') || lock_begin('C') || lock_request('W', 'b')
        || lock_request('C', 'a') || lock_request('W', 'a') || lock_request('C', 'b'))"),
            "WCgrantedgrantedwaitingaborted");
  db.Text("SELECT lock_commit('W'), lock_rollback('C')");
}

}  // namespace lockgraph::crash
