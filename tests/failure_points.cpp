// The failure points of build/testing/lockgraph.so. LOCKGRAPH_FAIL_AT=<point>[:<nth>] kills the
// process when it gets there, and LOCKGRAPH_STOP_AT stops it. An nth of 0 means every time.
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <string_view>

#include "os/failure_point.h"

namespace {

void RaiseIfDue(const char* variable, std::string_view point, std::atomic<long>& visits,
                int signal) {
  const char* value = std::getenv(variable);
  if (value == nullptr) return;
  const std::string_view wanted = value;
  const std::size_t colon = wanted.find(':');
  if (wanted.substr(0, colon) != point) return;
  const long nth = colon == std::string_view::npos ? 1 : std::atol(value + colon + 1);
  if (++visits == nth || nth == 0) std::raise(signal);
}

}  // namespace

void lockgraph::os::FailurePoint(const char* name) {
  static std::atomic<long> fail_visits;
  static std::atomic<long> stop_visits;
  RaiseIfDue("LOCKGRAPH_FAIL_AT", name, fail_visits, SIGKILL);
  RaiseIfDue("LOCKGRAPH_STOP_AT", name, stop_visits, SIGSTOP);
}
