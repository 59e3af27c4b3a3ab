#include "table/heap.h"

#include "os/failure_point.h"

namespace lockgraph::table {
namespace {

constexpr std::uint32_t kLeastGrowthPages = 64;
constexpr std::uint32_t kMostGrowthPages = 2048;

constexpr std::uint32_t PagesIn(std::uint32_t megabytes) {
  return static_cast<std::uint32_t>((std::size_t{std::min(megabytes, kMaxSideFileMb)} << 20) /
                                    kPageBytes);
}

constexpr std::uint32_t PageOffset(std::uint32_t index) {
  return kPagesOffset + index * kPageBytes;
}

void GrowFile(Actor& actor) {
  const Header& header = actor.header();
  const std::uint32_t had = header.pages_made;
  const std::uint32_t pages = std::min(std::clamp(had / 16, kLeastGrowthPages, kMostGrowthPages),
                                       PagesIn(kMaxSideFileMb) - had);
  actor.file().Grow(PageOffset(had), pages * kPageBytes + kTailBytes);
  os::FailurePoint("grow.allocated");
  header.pages_allocated = had + pages;
}

}  // namespace

const Page& TakePage(Actor& actor) {
  actor.EnterPages();
  const Header& header = actor.header();
  if (header.pages_used >= PagesIn(header.max_mb)) {
    Fail(Cause::kLimit, "the lock table is full at max_mb = ", header.max_mb.load(),
         "; release some locks");
  }
  const ListView<&Page::links> pool(actor, header.free_pages);
  const Page* page = pool.Last();
  if (page != nullptr) {
    pool.Remove(*page);
  } else {
    if (header.pages_made >= header.pages_allocated) GrowFile(actor);
    page = &actor[Ref<Page>{PageOffset(header.pages_made)}];
    actor.Add(header.pages_made, 1);
  }
  actor.Add(header.pages_used, 1);
  actor.Set(page->use, {.untouched = sizeof(Page)});
  os::FailurePoint("grow.page_taken");
  return *page;
}

void ReturnPage(Actor& actor, const Page& page) {
  actor.EnterPages();
  ListView<&Page::links>(actor, actor.header().free_pages).Append(page);
  actor.Add(actor.header().pages_used, -1);
}

void TrimArena(Actor& actor, const Arena& arena) {
  for (const List<Page>& pages : arena.open_pages) {
    const ListView<&Page::links> open(actor, pages);
    const Page* page = open.First();
    if (page == nullptr || page->use.records != 0) continue;
    open.Remove(*page);
    ReturnPage(actor, *page);
    actor.Commit();
  }
}

}  // namespace lockgraph::table
