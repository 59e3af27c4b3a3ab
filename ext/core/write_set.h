#pragma once

// The rows that a prepared transaction has yet to write.

#include <cstdint>
#include <string>
#include <vector>

namespace lockgraph {

struct WriteSet {
  struct Segment {
    // Its path from the folder of the space's database.
    std::string file;
    std::string bytes;
  };

  // Each file stores this with the rows, so that they are written only once.
  std::int64_t mark = 0;
  // It is to be committed, and some files may have it already.
  bool is_decided = false;
  std::vector<Segment> segments;
};

}  // namespace lockgraph
