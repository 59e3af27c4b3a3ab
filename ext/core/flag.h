#pragma once

// Truth values for the side file. A bool whose byte is neither 0 nor 1 is undefined behaviour, and
// damage can leave any byte.

#include <atomic>
#include <cstdint>

namespace lockgraph {

class Flag {
 public:
  constexpr Flag(bool value = false) : byte_(value ? 1 : 0) {}
  constexpr operator bool() const { return byte_ != 0; }

 private:
  std::uint8_t byte_;
};

class AtomicFlag {
 public:
  AtomicFlag& operator=(bool value) {
    byte_ = value ? 1 : 0;
    return *this;
  }
  operator bool() const { return byte_ != 0; }

 private:
  std::atomic<std::uint8_t> byte_;
};

}  // namespace lockgraph
