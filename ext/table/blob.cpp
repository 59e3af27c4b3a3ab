#include "table/blob.h"

#include "os/failure_point.h"
#include "table/heap.h"

namespace lockgraph::table {
namespace {

// Two sizes only, so that texts of many lengths do not each keep a page.
constexpr std::size_t kSmallChunkRoom = 128 - sizeof(Chunk);
constexpr std::size_t kLargeChunkRoom = kMaxRecordBytes - sizeof(Chunk);

constexpr std::size_t RoomFor(std::size_t size) {
  return size <= kSmallChunkRoom ? kSmallChunkRoom : kLargeChunkRoom;
}

void FreeScratch(Actor& actor) {
  const Header& header = actor.header();
  actor.Commit();
  for (std::uint32_t hops = 0; header.scratch; actor.CountHop(hops)) {
    const Chunk& chunk = actor[header.scratch];
    actor.Set(header.scratch, chunk.next);
    Delete(actor, header.arena, chunk, RoomFor(chunk.size));
    actor.Commit();
  }
}

// Builds the chain from its end, hanging from the header so that a death leaks none of it.
void FillScratch(Actor& actor, std::string_view bytes) {
  const Header& header = actor.header();
  FreeScratch(actor);
  while (!bytes.empty()) {
    const std::size_t size = std::min(bytes.size(), kLargeChunkRoom);
    auto& chunk = New<Chunk>(actor, header.arena, RoomFor(size));
    chunk = {header.scratch, static_cast<std::uint32_t>(size)};
    bytes.copy(reinterpret_cast<char*>(&chunk + 1), size, bytes.size() - size);
    bytes.remove_suffix(size);
    actor.Set(header.scratch, actor.RefOf(chunk));
    actor.Commit();
    os::FailurePoint("blob.chunk_written");
  }
}

void SwapWithScratch(Actor& actor, const Blob& field) {
  const Blob old = field;
  actor.Set(field, actor.header().scratch);
  actor.Set(actor.header().scratch, old);
}

}  // namespace

std::string ReadBlob(Actor& actor, Blob blob) {
  std::string bytes;
  // A chain that is longer than the file has a loop in it.
  std::uint64_t file_bytes = kPagesOffset;
  while (const Chunk* chunk = actor.Find(blob)) {
    if (bytes.size() > file_bytes) file_bytes = actor.file().file().Size();
    if (chunk->size == 0 || chunk->size > kLargeChunkRoom || bytes.size() > file_bytes) {
      actor.file().FailDamaged();
    }
    bytes.append(reinterpret_cast<const char*>(chunk + 1), chunk->size);
    blob = chunk->next;
  }
  return bytes;
}

void WriteBlob(Actor& actor, const Blob& field, std::string_view bytes) {
  FillScratch(actor, bytes);
  SwapWithScratch(actor, field);
  FreeScratch(actor);
}

const JournalEntry& AppendEntry(Actor& actor, const Journal& journal, std::string_view bytes) {
  FillScratch(actor, bytes);
  auto& entry = New<JournalEntry>(actor, actor.header().arena);
  entry.id = journal.last_id + 1;
  entry.size = static_cast<std::uint32_t>(bytes.size());
  SwapWithScratch(actor, entry.bytes);
  EntriesOf(actor, journal).Append(entry);
  actor.Set(journal.last_id, entry.id);
  actor.Add(journal.count, 1);
  actor.Add(journal.total_bytes, entry.size);
  actor.Commit();
  return entry;
}

void RemoveEntry(Actor& actor, const Journal& journal, const JournalEntry& entry) {
  FreeScratch(actor);
  SwapWithScratch(actor, entry.bytes);
  EntriesOf(actor, journal).Remove(entry);
  actor.Add(journal.count, -1);
  actor.Add(journal.total_bytes, -std::int64_t{entry.size});
  Delete(actor, actor.header().arena, entry);
  FreeScratch(actor);
}

void TrimJournal(Actor& actor, const Journal& journal, std::uint32_t count, std::size_t bytes) {
  for (const JournalEntry& entry : EntriesOf(actor, journal)) {
    if (journal.count <= count && journal.total_bytes <= bytes) return;
    RemoveEntry(actor, journal, entry);
  }
}

}  // namespace lockgraph::table
