// The failure points of build/testing/lockgraph.so. LOCKGRAPH_FAIL_AT=<point>[:<nth>] kills the
// process when it gets there, and LOCKGRAPH_STOP_AT stops it. An nth of 0 means every time.
#include <atomic>
#include <cstdlib>
#include <string_view>

#include "os/failure_point.h"

#ifdef _WIN32
#include <windows.h>
extern "C" LONG NTAPI NtSuspendProcess(HANDLE process);
#else
#include <csignal>
#endif

namespace {

#ifdef _WIN32
void Die() { TerminateProcess(GetCurrentProcess(), 1); }
void Stop() { NtSuspendProcess(GetCurrentProcess()); }
#else
void Die() { std::raise(SIGKILL); }
void Stop() { std::raise(SIGSTOP); }
#endif

void ActIfDue(const char* variable, std::string_view point, std::atomic<long>& visits,
              void (*act)()) {
  const char* value = std::getenv(variable);
  if (value == nullptr) return;
  const std::string_view wanted = value;
  const std::size_t colon = wanted.find(':');
  if (wanted.substr(0, colon) != point) return;
  const long nth = colon == std::string_view::npos ? 1 : std::atol(value + colon + 1);
  if (++visits == nth || nth == 0) act();
}

}  // namespace

void lockgraph::os::FailurePoint(const char* name) {
  static std::atomic<long> fail_visits;
  static std::atomic<long> stop_visits;
  ActIfDue("LOCKGRAPH_FAIL_AT", name, fail_visits, Die);
  ActIfDue("LOCKGRAPH_STOP_AT", name, stop_visits, Stop);
}
