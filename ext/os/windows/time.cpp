// Clocks, sleeping, and a futex made of named events, as WaitOnAddress() stays within a process.

#include <algorithm>
#include <array>

#include "os/boot.h"
#include "os/clock.h"
#include "os/futex.h"
#include "os/windows/win32.h"

namespace lockgraph::os {
namespace {

constexpr DWORD kWaitAndWake = SYNCHRONIZE | EVENT_MODIFY_STATE;

// A plain timeout is rounded up to 16 ms. It remains as the bound, should there be no timer.
void Await(HANDLE event, std::int64_t duration_ns) {
  constexpr DWORD kHighResolution = 2;
  const Handle timer(CreateWaitableTimerExW(nullptr, nullptr, kHighResolution, TIMER_ALL_ACCESS));
  LARGE_INTEGER due;
  due.QuadPart = -std::max<std::int64_t>(duration_ns / kTickNs, 1);
  std::array<HANDLE, 2> handles{};
  DWORD count = 0;
  if (event != nullptr) handles.at(count++) = event;
  if (timer && SetWaitableTimer(timer.get(), &due, 0, nullptr, nullptr, FALSE) != 0) {
    handles.at(count++) = timer.get();
  }
  const auto bound_ms =
      static_cast<DWORD>(std::clamp<std::int64_t>(duration_ns / kMillisecondNs + 1, 1, INT32_MAX));
  if (count == 0) return ::Sleep(bound_ms);
  WaitForMultipleObjects(count, handles.data(), FALSE, bound_ms);
}

// Open to every user, as a service and a desktop program may share a database. All that a
// stranger can do with it is to end a sleep early, or put a wake off until the next tick.
Handle OpenOrCreateEvent(const wchar_t* name) {
  SECURITY_DESCRIPTOR everyone;
  InitializeSecurityDescriptor(&everyone, SECURITY_DESCRIPTOR_REVISION);
  SetSecurityDescriptorDacl(&everyone, TRUE, nullptr, FALSE);
  SECURITY_ATTRIBUTES attributes = {sizeof attributes, &everyone, FALSE};
  return Handle(CreateEventExW(&attributes, name, CREATE_EVENT_MANUAL_RESET, kWaitAndWake));
}

}  // namespace

BootId ReadBootId() { return {}; }

void ReadClockOffsets() {}

std::int64_t MonotonicNs() {
  LARGE_INTEGER frequency;
  LARGE_INTEGER count;
  QueryPerformanceFrequency(&frequency);
  QueryPerformanceCounter(&count);
  return count.QuadPart / frequency.QuadPart * kSecondNs +
         count.QuadPart % frequency.QuadPart * kSecondNs / frequency.QuadPart;
}

// The performance counter goes on through standby and hibernation.
std::int64_t BootNs() { return MonotonicNs(); }

std::int64_t WallNs() {
  FILETIME now;
  GetSystemTimePreciseAsFileTime(&now);
  return (TicksOf(now) - kUnixEpochTicks) * kTickNs;
}

std::int64_t WallUs() { return WallNs() / kMicrosecondNs; }

std::int64_t ThreadNs() {
  FILETIME unused;
  FILETIME kernel{};
  FILETIME user{};
  GetThreadTimes(GetCurrentThread(), &unused, &unused, &kernel, &user);
  return (TicksOf(kernel) + TicksOf(user)) * kTickNs;
}

// The event exists before the word is read, so a waker that finds none has nobody to wake.
void FutexWait(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
               std::int64_t duration_ns) {
  const Handle event = OpenOrCreateEvent(SharedNameOf(&word).data());
  if (event) ResetEvent(event.get());
  if (word.load() == expected) Await(event.get(), duration_ns);
}

void FutexWake(const std::atomic<std::uint32_t>& word) {
  const Handle event(OpenEventW(kWaitAndWake, FALSE, SharedNameOf(&word).data()));
  if (event) SetEvent(event.get());
}

void Yield() { SwitchToThread(); }

void Sleep(std::int64_t duration_ns) { Await(nullptr, duration_ns); }

}  // namespace lockgraph::os
