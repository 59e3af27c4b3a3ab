// lock_messages and lock_deliver.

#include "lock/graph_latch.h"
#include "lock/reaper.h"
#include "messaging/mailbox.h"
#include "sqlite/binding/features.h"

namespace lockgraph::sqlite {
namespace {

void LockDeliver(Call& call) {
  const auto id = call.IsNull(0) ? std::nullopt : std::optional(call.Integer(0));
  Session& session = call.session();
  ReapAll(session);
  call.Return(UnderGraphLatch(
      session, [&](const GraphLatched& latched) { return messaging::DeliverOne(latched, id); }));
}

std::unique_ptr<Rows> ReadMessageRows(const Scan& scan) {
  Session& session = scan.connection.session();
  ReapAll(session);
  std::vector<std::vector<Cell>> rows;
  for (messaging::MessageRow& row : UnderGraphLatch(session, [&](const GraphLatched& latched) {
         return messaging::ReadMessages(latched);
       })) {
    rows.push_back({row.id, std::move(row.kind), std::move(row.source), std::move(row.target),
                    Json{std::move(row.body)}, std::move(row.state)});
  }
  return RowsOf(std::move(rows));
}

constexpr auto kMessageFunctions = std::to_array<Function>({{"lock_deliver(id)", 0, LockDeliver}});

constexpr auto kMessageTables = std::to_array<Table>(
    {{"lock_messages", "id INTEGER, kind TEXT, source TEXT, target TEXT, body TEXT, state TEXT",
      ReadMessageRows}});

}  // namespace

std::span<const Function> MessageFunctions() { return kMessageFunctions; }
std::span<const Table> MessageTables() { return kMessageTables; }

}  // namespace lockgraph::sqlite
