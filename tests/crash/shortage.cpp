#include "crash/shortage.h"

#include <gtest/gtest.h>
#include <sqlite3.h>

#include <cstdlib>
#include <new>

#include "environment.h"

namespace lockgraph::crash {
namespace {

sqlite3_mem_methods sqlite_memory;

bool Refuses() {
  if (shortage == nullptr) return false;
  const std::int64_t number = shortage->asked++;
  return shortage->lasts ? number >= shortage->first_refused : number == shortage->first_refused;
}

}  // namespace

void MakeSqliteShareTheShortage() {
  if (sqlite_memory.xMalloc != nullptr) return;
  sqlite3_shutdown();
  sqlite3_config(SQLITE_CONFIG_GETMALLOC, &sqlite_memory);
  sqlite3_mem_methods failing = sqlite_memory;
  failing.xMalloc = [](int size) { return Refuses() ? nullptr : sqlite_memory.xMalloc(size); };
  failing.xRealloc = [](void* old, int size) {
    return Refuses() ? nullptr : sqlite_memory.xRealloc(old, size);
  };
  ASSERT_EQ(sqlite3_config(SQLITE_CONFIG_MALLOC, &failing), SQLITE_OK);
}

void ForEachShortage(const std::function<std::int64_t(Shortage)>& attempt, std::int64_t samples) {
  MakeSqliteShareTheShortage();
  const std::int64_t allocations = attempt({});
  const std::int64_t stride = allocations / samples + 1;
  for (auto first = static_cast<std::int64_t>(environment::Seed()) % stride;
       first <= allocations && !testing::Test::HasFailure(); first += stride) {
    for (const bool lasts : {false, true}) {
      SCOPED_TRACE("allocation " + std::to_string(first) +
                   (lasts ? " and all after it" : " alone"));
      attempt({.first_refused = first, .lasts = lasts});
    }
  }
}

}  // namespace lockgraph::crash

// Not inlined, or the compiler takes free() for a mismatch with new.
[[gnu::noinline]] void* operator new(std::size_t size) {
  void* memory = lockgraph::crash::Refuses() ? nullptr : std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return lockgraph::crash::Refuses() ? nullptr : std::malloc(size);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}
