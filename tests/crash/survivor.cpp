#include "crash/survivor.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "host/holder_counts.h"

namespace lockgraph::crash {

Survivor::Survivor(Subject subject) : subject_(subject) {
  db_.Text("SELECT lock_begin('W'), lock_begin('V')");
  if (subject == Subject::kSql) db_.Execute("PRAGMA journal_mode = WAL; CREATE TABLE t(x)");
  if (subject == Subject::kDining) {
    db_.Text(R"(SELECT dining_seat('p'), dining_seat('q'), dining_seat('r'),
                       dining_conflict('p', 'q'), dining_conflict('q', 'r'))");
  }
}

void Survivor::Prepare(const Scenario& scenario) {
  db_.Execute(std::string("SELECT ") + scenario.survivor_prepares);
  if (subject_ != Subject::kGrowth) return;
  // Uses up the pages that the file has, so that the next one makes it grow.
  const table::Header& header = view_.header();
  for (int name = 0; header.pages_made != header.pages_allocated; ++name) {
    ASSERT_LT(name, 10'000);
    db_.Text("SELECT lock_request('W', 'filler " + std::to_string(name) + "')");
  }
}

void Survivor::ExpectWholeTable() {
  if (subject_ == Subject::kSql) ExpectAllRowsOrNone();
  if (subject_ == Subject::kPrepared) ExpectPreparedWhollyOrNot();
  if (subject_ == Subject::kDining) ExpectEveryoneToEat();
  ExpectEveryPermitAndNoMore();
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
    // An agent may be at work in a host's file.
    if (subject_ != Subject::kRemote) {
      EXPECT_EQ(host::CheckHolderCounts(view_.header()), "");
    }
    last_token = std::max(
        last_token, db_.Number("SELECT ifnull(max(token), 0) FROM lock_table WHERE name = 'a'"));
    db_.Text("SELECT lock_commit(" + txn + ")");
  }
  EXPECT_EQ(db_.Text("SELECT group_concat(name || ' ' || txn) FROM lock_table"), "");
  EXPECT_EQ(Others(), bystanders_);
  const std::string site = subject_ == Subject::kRemote ? "'B'" : "'local'";
  EXPECT_GT(db_.Number("SELECT lock_try('a', 10000, 'X', " + site + ")"), last_token);
  EXPECT_EQ(db_.Number(R"(SELECT count(lock_acquire(value, 0))
                           FROM json_each('["b", "orphan", "kept", 1, 2, 3, 4, 5, 6, 7]'))"),
            10);
  EXPECT_EQ(db_.Number("SELECT lock_release_all()"), 11);
  subject_ == Subject::kRemote ? ExpectNothingLeftAtHome() : ExpectNoLeak();
}

std::string Survivor::Others() {
  return db_.Text("SELECT group_concat(txn) FROM lock_transactions WHERE txn <> lock_self()");
}

void Survivor::ExpectEveryPermitAndNoMore() {
  const std::string holds = " FROM lock_table WHERE mode LIKE 'permit/%' AND state = 'granted'";
  const std::int64_t permits = db_.Number("SELECT ifnull(max(substr(mode, 8)), 0)" + holds);
  if (permits == 0) return;
  const std::string take = "SELECT lock_try_permit('p', " + std::to_string(permits) + ")";
  std::int64_t taken = 0;
  while (taken <= permits && db_.Number(take) > 0) ++taken;
  EXPECT_EQ(db_.Number("SELECT count(*)" + holds), permits);
  for (; taken > 0; --taken) db_.Text("SELECT lock_release_permit('p')");
}

void Survivor::ExpectAllRowsOrNone() {
  db_.Execute("SELECT lock_queue_writes(1); INSERT INTO t VALUES (0)");
  EXPECT_THAT(db_.Text("SELECT group_concat(x) FROM t"), testing::AnyOf("0", "1,2,0"));
}

void Survivor::ExpectPreparedWhollyOrNot() {
  const std::string state = db_.Text("SELECT max(state) FROM lock_transactions WHERE txn = 'C'");
  EXPECT_THAT(state, testing::AnyOf("", "in-doubt"));
  const std::int64_t holds = state.empty() ? 0 : 2;
  EXPECT_EQ(db_.Number("SELECT count(*) FROM lock_table WHERE txn = 'C'"), holds);
  EXPECT_EQ(
      host::Connection(path() + "-locks-durable").Number("SELECT count(*) FROM prepared_holds"),
      holds);
  if (holds != 0) db_.Text("SELECT lock_rollback('C')");
}

void Survivor::ExpectEveryoneToEat() {
  // The hungry first, as one of them may have a neighbour's fork.
  const auto next = [&] {
    return db_.Text(R"(SELECT (SELECT philosopher FROM dining_philosophers
                               ORDER BY state = 'thinking', state = 'hungry'))");
  };
  for (std::string name = next(); !name.empty() && !testing::Test::HasFailure(); name = next()) {
    const std::string one = "'" + name + "'";
    db_.Execute(
        "SELECT dining_request(philosopher) FROM dining_philosophers"
        " WHERE state = 'thinking' AND philosopher = " +
        one);
    EXPECT_EQ(db_.Text("SELECT dining_wait(" + one + ", 10000)"), "eating");
    EXPECT_EQ(db_.Number(R"(SELECT count(*) FROM dining_forks JOIN dining_philosophers
                            ON philosopher IN (a, b) AND state = 'eating'
                            WHERE holder IS NOT philosopher)"),
              0);
    db_.Text("SELECT dining_release(" + one + ")");
    db_.Text("SELECT dining_leave(" + one + ")");
  }
  EXPECT_EQ(db_.Number("SELECT count(*) FROM dining_forks"), 0);
}

void Survivor::ExpectNothingLeftAtHome() {
  host::Connection home(HomeDatabase());
  // Whatever had stayed behind would be ahead of this in the queue.
  EXPECT_GT(home.Number("SELECT lock_try('a', 10000, 'X', 'B')"), 0);
  EXPECT_EQ(home.Text("SELECT group_concat(txn) FROM lock_table WHERE txn <> lock_self()"), "");
}

// Only the lists of recent deadlocks and messages may have grown, and each entry here takes the
// same room.
void Survivor::ExpectNoLeak() {
  MakeDeadlock(db_);
  const std::int64_t records = view_.CountRecords();
  const std::int64_t entries =
      db_.Number("SELECT (SELECT count(*) FROM lock_deadlocks) + count(*) FROM lock_messages");
  MakeDeadlock(db_);
  EXPECT_EQ(records, entries * (view_.CountRecords() - records));
  ExpectWholeHistory(db_);
}

void ExpectWholeHistory(host::Connection& db) {
  db.Text("SELECT lock_kill(lock_begin('newest')), lock_rollback('newest')");
  EXPECT_EQ(db.Text("SELECT txn FROM lock_history ORDER BY id DESC"), "newest");
  EXPECT_EQ(db.Number("SELECT count(*) FROM lock_history WHERE NOT json_valid(detail)"), 0);
}

void MakeDeadlock(host::Connection& db) {
  EXPECT_EQ(db.Text(R"(SELECT lock_begin('W') || lock_begin('C') || lock_request('W', 'b')
        || lock_request('C', 'a') || lock_request('W', 'a') || lock_request('C', 'b'))"),
            "WCgrantedgrantedwaitingaborted");
  db.Text("SELECT lock_commit('W'), lock_rollback('C')");
}

}  // namespace lockgraph::crash
