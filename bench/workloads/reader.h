#pragma once

namespace lockgraph::bench {

// What it costs workers when another process reads lock_waits in a loop. The reader has one core
// and the workers the rest. For comparison the same process spins without reading.
struct Reader {
  int held;  // Idle locks.
  int rounds;
  double seconds;
};

struct ReaderResult {
  double pairs_per_second_unread;
  double pairs_per_second_read;
  double reads_per_second;
};

ReaderResult RunReader(const Reader& reader);

}  // namespace lockgraph::bench
