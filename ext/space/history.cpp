#include "space/history.h"

#include "core/packing.h"
#include "table/blob.h"

namespace lockgraph::space {
namespace {

constexpr std::uint32_t kDeadlocksKept = 256;
// The history takes at most this share of the table.
constexpr std::size_t kHistoryBytesPerMb = std::size_t{16} * 1024;
constexpr std::int64_t kPhantomUnknown = -1;

}  // namespace

void RecordDeadlock(Session& session, const Deadlock& deadlock) {
  Packer out;
  out.Put(os::WallUs(), static_cast<std::int64_t>(deadlock.method), deadlock.victim,
          deadlock.messages, deadlock.latency_us,
          deadlock.phantom ? std::int64_t{*deadlock.phantom} : kPhantomUnknown);
  for (const PathStep& step : deadlock.path)
    out.Put(step.waiter, step.blocker, step.site, step.name);

  const table::Header& header = session.header();
  TrimJournal(session, header.deadlocks, kDeadlocksKept - 1, header.max_mb * kHistoryBytesPerMb);
  table::IfRoom(session, [&] { AppendEntry(session, header.deadlocks, out.bytes()); });
}

std::vector<Deadlock> ReadDeadlocks(Session& session) {
  std::vector<Deadlock> deadlocks;
  for (const table::JournalEntry& entry : EntriesOf(session, session.header().deadlocks)) {
    const std::string bytes = table::ReadBlob(session, entry.bytes);
    Unpacker in(bytes);
    Deadlock& deadlock = deadlocks.emplace_back();
    std::int64_t method = 0;
    std::int64_t phantom = 0;
    in.Get(deadlock.at_us, method, deadlock.victim, deadlock.messages, deadlock.latency_us,
           phantom);
    deadlock.id = entry.id;
    deadlock.method = static_cast<Method>(method);
    deadlock.phantom = phantom == kPhantomUnknown ? std::nullopt : std::optional(phantom != 0);
    while (!in.done()) {
      PathStep& step = deadlock.path.emplace_back();
      in.Get(step.waiter, step.blocker, step.site, step.name);
    }
  }
  return deadlocks;
}

}  // namespace lockgraph::space
