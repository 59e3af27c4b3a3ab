#pragma once

// What POSIX leaves to each system.

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <ctime>

#include "os/clock.h"

namespace lockgraph::os {

// Returns a descriptor with FD_CLOEXEC, or -1 with errno set.
int OpenNamelessFile();
// Returns 0 or an errno. It never shortens the file, nor changes what it holds.
int ReserveBlocks(int file, off_t offset, off_t bytes);
void OverwriteInPlace(int empty_file);
void KeepFromChildren(void* mapping, std::size_t bytes);

inline std::int64_t ReadClockNs(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kSecondNs + now.tv_nsec;
}

inline timespec ToTimespec(std::int64_t duration_ns) {
  return {duration_ns / kSecondNs, duration_ns % kSecondNs};
}

}  // namespace lockgraph::os
