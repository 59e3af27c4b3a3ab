#pragma once

// Keeps four processes at work, and kills and replaces them at moments drawn from LOCKGRAPH_SEED.

#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <new>

namespace lockgraph::crash {

constexpr std::size_t kSeats = 4;

struct Workers {
  // Runs in a child for ever, and throws where it finds a fault.
  std::function<void(std::size_t seat, std::uint64_t seed)> work;
  // It must rise between any two kills.
  const std::atomic<std::int64_t>& progress;
  // A kill comes up to this long after it has.
  std::uint32_t most_delay_us = 2000;
  std::function<void(std::size_t seat)> before_kill = [](std::size_t) {};
  std::function<void(std::size_t seat)> after_death = [](std::size_t) {};
};

// Returns how many it killed, which is fewer after a failure. None is left running.
std::int64_t KillAtRandom(const Workers& workers, std::int64_t kills);

// A value that children share with their parent.
template <typename Value>
class Shared {
 public:
  Shared()
      : value_(new (mmap(nullptr, sizeof(Value), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
                         -1, 0)) Value()) {}
  ~Shared() { munmap(value_, sizeof(Value)); }
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;

  Value& operator*() const { return *value_; }
  Value* operator->() const { return value_; }

 private:
  Value* value_;
};

}  // namespace lockgraph::crash
