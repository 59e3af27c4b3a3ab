#include "locks.h"
#include "sqlite/binding/json.h"
#include "subcommand.h"

namespace lockgraph::cli {

Handler DeclareKill(CLI::App& parser) {
  const auto txn = std::make_shared<std::string>();
  parser.add_option("TXN,--txn", *txn, "Its name, as `status` shows it")->required();
  return [txn](const Invocation& invocation) {
    const std::int64_t holds =
        std::stoll(SqlLocks(invocation.database).Value("SELECT lock_kill(?)", *txn));
    Print(invocation.json ? sqlite::JsonObject({{"txn", *txn}, {"holds_freed", holds}}).text + "\n"
                          : Concat("Killed ", Printable(*txn), " and freed ", holds,
                                   holds == 1 ? " hold.\n" : " holds.\n"));
    return kExitDone;
  };
}

}  // namespace lockgraph::cli
