#pragma once

// Byte strings in the side file. All of this needs the graph latch and takes steps of its own.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "table/list.h"

namespace lockgraph::table {

std::string ReadBlob(Actor& actor, Blob blob);
// After a death the field holds all of the old bytes or all of the new. Empty bytes free it.
void WriteBlob(Actor& actor, const Blob& field, std::string_view bytes);

inline auto EntriesOf(Actor& actor, const Journal& journal) {
  return ListView<&JournalEntry::links>(actor, journal.entries);
}
const JournalEntry& AppendEntry(Actor& actor, const Journal& journal, std::string_view bytes);
void RemoveEntry(Actor& actor, const Journal& journal, const JournalEntry& entry);
// Removes the oldest entries until at most this much is left.
void TrimJournal(Actor& actor, const Journal& journal, std::uint32_t count, std::size_t bytes);

// For writes that only inform: says whether `write` found room, and raises no `limit` or `io`.
template <typename Write>
bool IfRoom(Actor& actor, Write&& write) {
  actor.Commit();
  try {
    write();
    return true;
  } catch (const Error& error) {
    if (error.cause() != Cause::kLimit && error.cause() != Cause::kIo) throw;
    actor.Rollback();
    WriteBlob(actor, actor.header().scratch, {});
    return false;
  }
}

}  // namespace lockgraph::table
