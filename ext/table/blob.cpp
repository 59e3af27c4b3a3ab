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

void FreeScratch(const GraphGuard& latched) {
  const Header& header = latched.header();
  latched.Commit();
  for (std::uint32_t hops = 0; header.scratch; latched.CountHop(hops)) {
    const Chunk& chunk = latched[header.scratch];
    latched.Set(header.scratch, chunk.next);
    Delete(latched, header.arena, chunk, RoomFor(chunk.size));
    latched.Commit();
  }
}

// Builds the chain from its end, hanging from the header so that a death leaks none of it.
void FillScratch(const GraphGuard& latched, std::string_view bytes) {
  const Header& header = latched.header();
  FreeScratch(latched);
  while (!bytes.empty()) {
    const std::size_t size = std::min(bytes.size(), kLargeChunkRoom);
    auto& chunk = New<Chunk>(latched, header.arena, RoomFor(size));
    chunk = {header.scratch, static_cast<std::uint32_t>(size)};
    bytes.copy(reinterpret_cast<char*>(&chunk + 1), size, bytes.size() - size);
    bytes.remove_suffix(size);
    latched.Set(header.scratch, latched.RefOf(chunk));
    latched.Commit();
    os::FailurePoint("blob.chunk_written");
  }
}

void SwapWithScratch(const GraphGuard& latched, const Blob& field) {
  const Blob old = field;
  latched.Set(field, latched.header().scratch);
  latched.Set(latched.header().scratch, old);
}

}  // namespace

std::string ReadBlob(const GraphGuard& latched, Blob blob) {
  std::string bytes;
  // A chain that is longer than the file has a loop in it.
  std::uint64_t file_bytes = kPagesOffset;
  while (const Chunk* chunk = latched.Find(blob)) {
    if (bytes.size() > file_bytes) file_bytes = latched.file().file().Size();
    if (chunk->size == 0 || chunk->size > kLargeChunkRoom || bytes.size() > file_bytes) {
      latched.file().FailDamaged();
    }
    bytes.append(reinterpret_cast<const char*>(chunk + 1), chunk->size);
    blob = chunk->next;
  }
  return bytes;
}

void WriteBlob(const GraphGuard& latched, const Blob& field, std::string_view bytes) {
  FillScratch(latched, bytes);
  SwapWithScratch(latched, field);
  FreeScratch(latched);
}

const JournalEntry& AppendEntry(const GraphGuard& latched, const Journal& journal,
                                std::string_view bytes) {
  FillScratch(latched, bytes);
  auto& entry = New<JournalEntry>(latched, latched.header().arena);
  entry.id = journal.last_id + 1;
  entry.size = static_cast<std::uint32_t>(bytes.size());
  SwapWithScratch(latched, entry.bytes);
  EntriesOf(latched, journal).Append(entry);
  latched.Set(journal.last_id, entry.id);
  latched.Add(journal.count, 1);
  latched.Add(journal.total_bytes, entry.size);
  latched.Commit();
  return entry;
}

void RemoveEntry(const GraphGuard& latched, const Journal& journal, const JournalEntry& entry) {
  FreeScratch(latched);
  SwapWithScratch(latched, entry.bytes);
  EntriesOf(latched, journal).Remove(entry);
  latched.Add(journal.count, -1);
  latched.Add(journal.total_bytes, -std::int64_t{entry.size});
  Delete(latched, latched.header().arena, entry);
  FreeScratch(latched);
}

void TrimJournal(const GraphGuard& latched, const Journal& journal, std::uint32_t count,
                 std::size_t bytes) {
  for (const JournalEntry& entry : EntriesOf(latched, journal)) {
    if (journal.count <= count && journal.total_bytes <= bytes) return;
    RemoveEntry(latched, journal, entry);
  }
}

}  // namespace lockgraph::table
