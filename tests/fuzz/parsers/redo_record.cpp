// Applies a damaged segment of a prepared transaction's rows, and rolls it back.

#include "fuzz/fuzz.h"
#include "rows/commit/redo.h"

namespace lockgraph::fuzz {
namespace {

constexpr const char* kRedoSchema = R"(
    PRAGMA journal_mode = WAL;
    CREATE TABLE t(id INTEGER PRIMARY KEY AUTOINCREMENT, a UNIQUE, b AS (id + 1));
    CREATE TABLE k(name TEXT COLLATE NOCASE PRIMARY KEY, n NOT NULL) WITHOUT ROWID;
    INSERT INTO t VALUES (1, 'one'), (2, 2.5);
    INSERT INTO k VALUES ('x', x'00'))";

// A redo needs only its file: the prepared transaction has the locks.
class HostOfOneFile : public rows::Host {
 public:
  HostOfOneFile() { db_.Execute(kRedoSchema); }

  [[nodiscard]] sqlite3* db() const override { return db_.get(); }
  [[nodiscard]] std::int64_t timeout_ns() const override { return 0; }
  std::string FilePath(const char* /*schema*/) override { return database_.path(); }

  std::string_view SpacePath() override { Unneeded(); }
  std::vector<std::string> WrittenFiles() override { Unneeded(); }
  rows::PreparedWrites& prepared() override { Unneeded(); }
  int Report(char*& /*message*/) noexcept override { Unneeded(); }
  void Prepare(std::string_view /*site*/) override { Unneeded(); }
  void Enlist() override { Unneeded(); }
  void HearOfClose() override { Unneeded(); }
  void Acquire(const rows::LockRequest& /*lock*/) override { Unneeded(); }
  bool TryAcquire(const rows::LockRequest& /*lock*/, std::int64_t /*ns*/) override { Unneeded(); }
  void GiveBack(const rows::LockRequest& /*lock*/) noexcept override { Unneeded(); }
  bool TakeTurn(const std::string& /*schema*/, std::int64_t /*ns*/) override { Unneeded(); }
  void EndTurn(const std::string& /*schema*/) noexcept override { Unneeded(); }

 private:
  [[noreturn]] static void Unneeded() { std::abort(); }

  host::ScratchDatabase database_;
  host::Connection db_{database_.path()};
};

bool ApplyAnySegment(Input input) {
  static HostOfOneFile host;
  static rows::File file(host, "main");
  sqlite3* db = file.Private().db;
  rows::RunOnce(db, "BEGIN");
  const auto applied = UnlessRefused({Cause::kIo, Cause::kConflict}, [&] {
    rows::ApplySegment(file, input.Rest());
    return true;
  });
  Expect(sqlite3_get_autocommit(db) == 0, "a segment has ended the transaction");
  rows::RunOnce(db, "ROLLBACK");
  return applied.has_value();
}

Seeds SegmentSeeds() {
  Seeds segments;
  for (const char* change :
       {"INSERT INTO t(a) VALUES (NULL)", "UPDATE t SET a = 7 WHERE id = 2", "UPDATE k SET n = n",
        "DELETE FROM t", "UPDATE k SET name = 'y'; INSERT INTO k VALUES ('z', 1)"}) {
    const host::ScratchDatabase database;
    host::Connection db(database.path());
    db.Execute(Concat("PRAGMA synchronous = OFF;", kRedoSchema, R"(;
        CREATE VIRTUAL TABLE temp.t USING lock_rows(t);
        CREATE VIRTUAL TABLE temp.k USING lock_rows(k);
        BEGIN;)",
                      change, "; SELECT lock_prepare_xact('T'); COMMIT"));
    host::Connection durable(database.side_file() + "-durable");
    const host::Statement row = durable.Prepare("SELECT bytes FROM prepared_rows");
    while (sqlite3_step(row.get()) == SQLITE_ROW) {
      segments.emplace_back(rows::Value::Of(sqlite3_column_value(row.get(), 0)).bytes);
    }
  }
  Expect(!segments.empty(), "no rows were prepared");
  return segments;
}

const Target kRedoRecord("redo_record", ApplyAnySegment, SegmentSeeds);

}  // namespace
}  // namespace lockgraph::fuzz
