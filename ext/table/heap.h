#pragma once

// Records in pages. The latch that guards an arena guards its pages. A page that empties goes back
// to a pool that all arenas share, so freed room serves names of any length in any partition.
//
// A new record is filled without logging. So a step must not allocate after it has freed: undoing
// it would bring the freed record back overwritten.

#include <cstdint>
#include <cstring>
#include <new>

#include "table/list.h"

namespace lockgraph::table {

// Raises `limit` or `io` where the file cannot grow.
const Page& TakePage(Actor& actor);
void ReturnPage(Actor& actor, const Page& page);

constexpr std::uint32_t GrainsFor(std::size_t bytes) {
  return static_cast<std::uint32_t>((bytes + kGrain - 1) / kGrain);
}

constexpr bool IsFull(Page::Use use, std::uint32_t grains) {
  return use.first_free == 0 && use.untouched + grains * kGrain > kPageBytes;
}

[[gnu::always_inline]] inline void* Allocate(Actor& actor, const Arena& arena, std::size_t bytes) {
  const std::uint32_t grains = GrainsFor(bytes);
  const ListView<&Page::links> open(actor, arena.open_pages[grains]);
  const Page* page = open.First();
  if (page == nullptr) [[unlikely]] {
    page = &TakePage(actor);
    open.Append(*page);
  }
  Page::Use use = page->use;
  const std::uint32_t place = use.first_free != 0 ? use.first_free : use.untouched;
  if (place + grains * kGrain > kPageBytes || place % kGrain != 0) actor.file().FailDamaged();
  auto* record = const_cast<std::byte*>(reinterpret_cast<const std::byte*>(page)) + place;
  if (use.first_free != 0) {
    // A free record starts with the place of the next one.
    actor.Remember(record, sizeof use.first_free);
    std::memcpy(&use.first_free, record, sizeof use.first_free);
  } else {
    use.untouched = static_cast<std::uint16_t>(place + grains * kGrain);
  }
  ++use.records;
  actor.Set(page->use, use);
  if (IsFull(use, grains)) [[unlikely]] {
    open.Remove(*page);
  }
  return record;
}

template <typename Record>
[[gnu::always_inline]] inline Record& New(Actor& actor, const Arena& arena,
                                          std::size_t extra_bytes = 0) {
  return *new (Allocate(actor, arena, sizeof(Record) + extra_bytes)) Record();
}

template <typename Record>
[[gnu::always_inline]] inline void Delete(Actor& actor, const Arena& arena, const Record& record,
                                          std::size_t extra_bytes = 0) {
  const std::uint32_t grains = GrainsFor(sizeof(Record) + extra_bytes);
  const std::uint32_t offset = actor.RefOf(record).offset;
  const std::uint32_t place = (offset - kPagesOffset) % kPageBytes;
  const Page& page = actor[Ref<Page>{offset - place}];
  const ListView<&Page::links> open(actor, arena.open_pages[grains]);
  Page::Use use = page.use;
  if (IsFull(use, grains)) [[unlikely]] {
    open.Append(page);
  }
  actor.Remember(&record, sizeof use.first_free);
  std::memcpy(static_cast<void*>(const_cast<Record*>(&record)), &use.first_free,
              sizeof use.first_free);
  use.first_free = static_cast<std::uint16_t>(place);
  --use.records;
  actor.Set(page.use, use);
  // The last page of a size stays, or each sole hold would go to the pool and back.
  if (use.records == 0 && page.links.prev != actor.RefOf(page)) [[unlikely]] {
    open.Remove(page);
    ReturnPage(actor, page);
  }
}

// Returns the empty pages that an arena has kept.
void TrimArena(Actor& actor, const Arena& arena);

}  // namespace lockgraph::table
