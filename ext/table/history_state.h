#pragma once

// What the side file's header keeps for the history and the metrics.

#include <array>
#include <atomic>
#include <cstdint>

#include "history/ring.h"
#include "os/clock.h"
#include "table/records.h"

namespace lockgraph::table {

constexpr std::uint32_t kDefaultLongWaitMs = 1000;
constexpr std::uint32_t kNoWaitIsLong = UINT32_MAX;

// Where the next record goes in the history file.
struct HistoryCursor {
  Flag known = false;
  std::int64_t last_id = 0;
  std::uint64_t offset = 0;
};

// The graph latch guards what is not atomic. A death can leave a gap in the file, and no more.
struct HistoryState {
  void MarkWritten(std::int64_t number) const {
    std::int64_t seen = written;
    while (seen < number && !written.compare_exchange_weak(seen, number)) {
    }
  }

  mutable std::atomic<std::uint32_t> rows = history::kDefaultRows;
  mutable std::atomic<std::uint32_t> long_wait_ms = kDefaultLongWaitMs;
  mutable HistoryCursor cursor;
  // How many records have been given a place, and the latest of them that was written or dropped.
  mutable std::int64_t placed = 0;
  mutable std::atomic<std::int64_t> written;
  mutable std::atomic<std::int64_t> dropped;
  // A placed event that the next holder of the latch is to write.
  Blob put_off;
  // For each kind, the time by which the events so far have been paid for.
  mutable std::array<std::int64_t, history::kEventKindWords.size()> paid_until_ns{};
};

// The upper bounds of the histogram's buckets. One more takes the rest.
constexpr auto kWaitBoundsUs =
    std::to_array<std::int64_t>({100, 1'000, 5'000, 10'000, 50'000, 100'000, 500'000, 1'000'000,
                                 5'000'000, 10'000'000, 60'000'000, 600'000'000});

struct WaitHistogram {
  std::array<std::int64_t, kWaitBoundsUs.size() + 1> counts{};
  std::int64_t total_us = 0;
};

}  // namespace lockgraph::table
