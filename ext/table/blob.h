#pragma once

// Byte strings in the side file. All of this takes steps of its own.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "table/list.h"

namespace lockgraph::table {

std::string ReadBlob(const GraphGuard& latched, Blob blob);
// After a death the field holds all of the old bytes or all of the new. Empty bytes free it.
void WriteBlob(const GraphGuard& latched, const Blob& field, std::string_view bytes);

inline auto EntriesOf(const GraphGuard& latched, const Journal& journal) {
  return ListView<&JournalEntry::links>(latched, journal.entries);
}
const JournalEntry& AppendEntry(const GraphGuard& latched, const Journal& journal,
                                std::string_view bytes);
void RemoveEntry(const GraphGuard& latched, const Journal& journal, const JournalEntry& entry);
// Removes the oldest entries until at most this much is left.
void TrimJournal(const GraphGuard& latched, const Journal& journal, std::uint32_t count,
                 std::size_t bytes);

// For writes that only inform: says whether `write` found room, and raises no `limit` or `io`.
template <typename Write>
bool IfRoom(const GraphGuard& latched, Write&& write) {
  latched.Commit();
  try {
    write();
    return true;
  } catch (const Error& error) {
    if (error.cause() != Cause::kLimit && error.cause() != Cause::kIo) throw;
    latched.Rollback();
    WriteBlob(latched, latched.header().scratch, {});
    return false;
  }
}

}  // namespace lockgraph::table
