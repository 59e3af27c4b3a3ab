#include "space/history.h"

#include "core/packing.h"
#include "table/blob.h"

namespace lockgraph::space {
namespace {

constexpr std::uint32_t kDeadlocksKept = 256;
// The history takes at most this share of the table.
constexpr std::size_t kHistoryBytesPerMb = std::size_t{16} * 1024;
constexpr std::int64_t kPhantomUnknown = -1;

// Each text follows its size in two bytes. An empty waiter is the last blocker, and an empty site
// the last site.
std::pair<std::size_t, std::size_t> AppendText(std::string& bytes, std::string_view text) {
  bytes += static_cast<char>(text.size() / 256);
  bytes += static_cast<char>(text.size() % 256);
  bytes += text;
  return {bytes.size() - text.size(), text.size()};
}

std::string TakeText(std::string_view& rest, std::string_view if_empty) {
  const auto byte = [&](std::size_t at) {
    return std::size_t{static_cast<unsigned char>(rest[at])};
  };
  if (rest.size() < 2 || rest.size() - 2 < byte(0) * 256 + byte(1)) {
    Fail(Cause::kIo, "a record in the side file is damaged");
  }
  const std::string_view text = rest.substr(2, byte(0) * 256 + byte(1));
  rest.remove_prefix(2 + text.size());
  return std::string(text.empty() ? if_empty : text);
}

}  // namespace

void Path::Add(std::string_view waiter, std::string_view blocker, std::string_view site,
               std::string_view name) {
  const auto repeats = [&](std::pair<std::size_t, std::size_t> last, std::string_view text) {
    return std::string_view(bytes_).substr(last.first, last.second) == text;
  };
  AppendText(bytes_, repeats(blocker_, waiter) ? "" : waiter);
  blocker_ = AppendText(bytes_, blocker);
  if (repeats(site_, site)) {
    AppendText(bytes_, "");
  } else {
    site_ = AppendText(bytes_, site);
  }
  AppendText(bytes_, name);
  ++added_;
}

std::vector<PathStep> Path::Steps(std::size_t most) const {
  std::vector<PathStep> steps;
  for (std::string_view rest = bytes_; !rest.empty() && steps.size() < most;) {
    const PathStep none;
    const PathStep& last = steps.empty() ? none : steps.back();
    steps.push_back({TakeText(rest, last.blocker), TakeText(rest, ""), TakeText(rest, last.site),
                     TakeText(rest, "")});
  }
  return steps;
}

void RecordDeadlock(Session& session, const Deadlock& deadlock) {
  Packer out;
  out.Put(os::WallUs(), static_cast<std::int64_t>(deadlock.method), deadlock.victim,
          deadlock.messages, deadlock.latency_us,
          deadlock.phantom ? std::int64_t{*deadlock.phantom} : kPhantomUnknown,
          deadlock.path.bytes());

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
    std::string path;
    in.Get(deadlock.at_us, method, deadlock.victim, deadlock.messages, deadlock.latency_us, phantom,
           path);
    deadlock.id = entry.id;
    deadlock.method = static_cast<Method>(method);
    deadlock.phantom = phantom == kPhantomUnknown ? std::nullopt : std::optional(phantom != 0);
    deadlock.path = Path(std::move(path));
  }
  return deadlocks;
}

}  // namespace lockgraph::space
