#pragma once

// The history file is a ring of records, each at a multiple of 8 bytes:
//
//   "LGH1"  the format, 1
//   size    of the body, in 4 bytes, the lowest first
//   sum     FNV-1a of the body, in 8 bytes, the lowest first
//   body    a record of core/flat.h: 0 and an event, or 1 and an amendment
//
// A reader skips whatever is not a whole record. So writers need not lock the file, and a torn or
// overwritten record costs only itself.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "history/event.h"

namespace lockgraph::history {

constexpr std::size_t kRecordAlignment = 8;
constexpr std::size_t kMaxRecordBytes = std::size_t{64} * 1024;
constexpr std::uint32_t kDefaultRows = 10'000;
constexpr std::uint32_t kMaxRows = 100'000;
constexpr std::uint64_t RingBytesFor(std::uint32_t rows) {
  return std::uint64_t{rows} * 1024 + 2 * kMaxRecordBytes;
}

std::string EncodeRecord(const Event& event);
std::string EncodeRecord(const Amendment& amendment);

struct DecodedRing {
  // The newest, as amended, oldest first.
  std::vector<Event> events;
  // Where writing goes on.
  std::int64_t last_id = 0;
  std::uint64_t next_offset = 0;
};
DecodedRing DecodeRing(std::string_view file, std::size_t most_events);

}  // namespace lockgraph::history
