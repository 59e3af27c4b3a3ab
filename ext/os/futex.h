#pragma once

#include <atomic>
#include <cstdint>

namespace lockgraph::os {

// Sleeps while `word`, which is in a MappedFile, holds `expected`. May return early. Where several
// sleep on one word, Windows may let one of them miss a wake.
void FutexWait(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
               std::int64_t duration_ns);
void FutexWake(const std::atomic<std::uint32_t>& word);

void Yield();
void Sleep(std::int64_t duration_ns);

// One turn of a spin loop.
inline void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace lockgraph::os
