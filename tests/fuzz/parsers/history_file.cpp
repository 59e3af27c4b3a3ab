// Reads a damaged history file, as it is and with the sums of its records made right.

#include <cstring>

#include "fuzz/fuzz.h"
#include "history/ring.h"
#include "sqlite/tables/history_table.h"

namespace lockgraph::fuzz {
namespace {

// From the end, as one record's body may hold another's head.
void MendSums(std::string& file) {
  constexpr std::size_t kHeadBytes = 16;
  for (std::size_t unit = file.size() / history::kRecordAlignment; unit-- > 0;) {
    const std::size_t at = unit * history::kRecordAlignment;
    if (at + kHeadBytes > file.size() || file.compare(at, 4, "LGH1") != 0) continue;
    std::uint32_t size = 0;
    std::memcpy(&size, &file[at + 4], sizeof size);
    std::uint64_t sum = 0xcbf29ce484222325;
    for (const char byte : std::string_view(file).substr(at + kHeadBytes, size)) {
      sum = (sum ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
    }
    std::memcpy(&file[at + 8], &sum, sizeof sum);
  }
}

bool HasEvents(std::string_view file) {
  constexpr std::size_t kMostEvents = 2;
  const history::DecodedRing ring = history::DecodeRing(file, kMostEvents);
  Expect(ring.events.size() <= kMostEvents, "too many events");
  Expect(ring.next_offset % history::kRecordAlignment == 0 &&
             ring.next_offset < file.size() + history::kRecordAlignment,
         "writing would go on at a wrong place");
  for (const Event& event : ring.events) {
    Expect(event.id <= ring.last_id, "an id would be given again");
    Expect(&event == ring.events.data() || (&event - 1)->id < event.id, "the ids do not rise");
    const std::string record = history::EncodeRecord(event);
    Expect(history::EncodeRecord(history::DecodeRing(record, 1).events.at(0)) == record,
           "an event changes as it is written back");
    Expect(IsPlainText(sqlite::EventAsJson(event).text), "an event's row is not text");
  }
  return !ring.events.empty();
}

bool ReadAnyHistory(Input input) {
  std::string file(input.Rest());
  const bool as_it_is = HasEvents(file);
  MendSums(file);
  return HasEvents(file) || as_it_is;
}

Seeds HistorySeeds() {
  const Event wait = {1, 1'800'000'000'000'000, EventKind::kLongWait, "T", "local", "a", "X", 1000};
  const Event deadlock = {.id = 2,
                          .kind = EventKind::kDeadlock,
                          .message = "why",
                          .edges = {{"T", "U", "local", "a"}},
                          .parties = {{"T", 41, "sqlite3", "label", "SELECT 1"}}};
  const std::string granted = history::EncodeRecord(history::Amendment{1, 2000, WaitEnd::kGranted});
  return {history::EncodeRecord(wait) + granted,
          history::EncodeRecord(deadlock) + "torn    " + history::EncodeRecord(wait)};
}

const Target kHistoryFile("history_file", ReadAnyHistory, HistorySeeds);

}  // namespace
}  // namespace lockgraph::fuzz
