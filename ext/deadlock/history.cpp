#include "deadlock/history.h"

#include "core/flat.h"
#include "table/blob.h"

namespace lockgraph::deadlock {
namespace {

constexpr std::uint32_t kDeadlocksKept = 256;
// The history takes at most this share of the table.
constexpr std::size_t kHistoryBytesPerMb = std::size_t{16} * 1024;
constexpr std::int64_t kPhantomUnknown = -1;

}  // namespace

// A waiter that is the last blocker, and a site that is the last site, are left empty.
void DeadlockPath::Add(std::string_view waiter, std::string_view blocker, std::string_view site,
                       std::string_view name) {
  out_.Text(waiter == last_blocker_ ? "" : waiter);
  out_.Text(blocker);
  out_.Text(site == last_site_ ? "" : site);
  out_.Text(name);
  last_blocker_ = blocker;
  if (site != last_site_) last_site_ = site;
  ++added_;
}

std::vector<PathStep> DeadlockPath::Steps(std::size_t most) const {
  std::vector<PathStep> steps;
  steps.reserve(std::min(most, added_));
  flat::ItemReader in(bytes(), flat::Source::kSideFile);
  const auto text_or = [&](std::string_view if_empty) {
    const std::string_view text = in.Text();
    return std::string(text.empty() ? if_empty : text);
  };
  const PathStep none;
  while (!in.done() && steps.size() < most) {
    const PathStep& last = steps.empty() ? none : steps.back();
    steps.push_back({text_or(last.blocker), text_or(""), text_or(last.site), text_or("")});
  }
  return steps;
}

void RecordDeadlock(const GraphLatched& latched, const Deadlock& deadlock) {
  const std::string packed = flat::PackFields(
      os::WallUs(), static_cast<std::int64_t>(deadlock.method), deadlock.victim, deadlock.messages,
      deadlock.latency_us, deadlock.phantom ? std::int64_t{*deadlock.phantom} : kPhantomUnknown,
      deadlock.path.bytes());

  const table::Header& header = latched.header();
  TrimJournal(latched, header.deadlocks, kDeadlocksKept - 1, header.max_mb * kHistoryBytesPerMb);
  table::IfRoom(latched, [&] { AppendEntry(latched, header.deadlocks, packed); });
}

std::vector<Deadlock> ReadDeadlocks(const GraphLatched& latched) {
  std::vector<Deadlock> deadlocks;
  for (const table::JournalEntry& entry : EntriesOf(latched, latched.header().deadlocks)) {
    const std::string bytes = table::ReadBlob(latched, entry.bytes);
    Deadlock& deadlock = deadlocks.emplace_back();
    std::int64_t method = 0;
    std::int64_t phantom = 0;
    std::string path;
    flat::UnpackFields(bytes, deadlock.at_us, method, deadlock.victim, deadlock.messages,
                       deadlock.latency_us, phantom, path);
    deadlock.id = entry.id;
    deadlock.method = static_cast<Method>(method);
    deadlock.phantom = phantom == kPhantomUnknown ? std::nullopt : std::optional(phantom != 0);
    deadlock.path = DeadlockPath(std::move(path));
  }
  return deadlocks;
}

}  // namespace lockgraph::deadlock
