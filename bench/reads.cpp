#include <array>
#include <deque>

#include "harness/command.h"
#include "harness/scratch.h"
#include "harness/sql.h"
#include "harness/timing.h"

namespace lockgraph::bench {
namespace {

constexpr int kRowsToRead = 1000;

struct Way {
  const char* name;
  Connection::Kind kind;
  const char* set_up;
};

constexpr auto kWays = std::to_array<Way>({
    {"stock", Connection::kPlain, ""},
    {"snapshot", Connection::kWithExtension, "SELECT lock_self()"},
    {"read-committed", Connection::kWithExtension,
     "SELECT lock_config('isolation', 'read-committed')"},
});

class Reads : public Command {
  std::vector<Option> Options() override {
    return {
        NumberOption("--rounds", "Interleaved rounds", rounds_, 1, 10'000),
        NumberOption("--reads", "Reads by each in a round", reads_, 1, 1'000'000),
    };
  }

  void Run(Report& report) override {
    const ScratchFolder folder;
    const std::string path = folder.File("reads.db");
    Connection(path, Connection::kPlain)
        .Execute(Concat("PRAGMA journal_mode = WAL; CREATE TABLE t(id INTEGER PRIMARY KEY, x);"
                        "WITH n(id) AS (VALUES (0) UNION ALL SELECT id + 1 FROM n LIMIT ",
                        kRowsToRead, ") INSERT INTO t SELECT id, id FROM n"));
    std::deque<Connection> connections;
    for (const Way& way : kWays) connections.emplace_back(path, way.kind).Execute(way.set_up);

    Table table{"reads", "A read of one row", {"in", "isolation", "read_ns", "over_stock_ns"}};
    for (const bool in_transaction : {false, true}) {
      const auto medians = InterleavedMedians("reads", rounds_, kWays.size(), [&](std::size_t way) {
        return NanosecondsPerRead(connections[way], in_transaction);
      });
      for (std::size_t way = 0; way < kWays.size(); ++way) {
        table.rows.push_back({in_transaction ? "transaction" : "autocommit", kWays.at(way).name,
                              medians[way], medians[way] - medians[0]});
      }
    }
    report.tables.push_back(table);
  }

  [[nodiscard]] double NanosecondsPerRead(const Connection& connection, bool in_transaction) const {
    Statement read(connection, "SELECT x FROM t WHERE id = ?");
    if (in_transaction) connection.Execute("BEGIN");
    const std::int64_t start_ns = NowNs();
    for (int done = 0; done < reads_; ++done) read.Run(done % kRowsToRead);
    const double seconds = SecondsSince(start_ns);
    if (in_transaction) connection.Execute("COMMIT");
    return seconds * 1e9 / reads_;
  }

  int rounds_ = 100;
  int reads_ = 2000;
};

const Registration<Reads> kReads("reads", "What read committed adds to a read");

}  // namespace
}  // namespace lockgraph::bench
