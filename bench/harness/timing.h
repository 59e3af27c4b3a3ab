#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace lockgraph::bench {

// The monotonic clock, which all processes on a host share.
inline std::int64_t NowNs() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}
inline double SecondsSince(std::int64_t start_ns) {
  return static_cast<double>(NowNs() - start_ns) / 1e9;
}
void Sleep(double seconds);

// Polls until the condition holds. Gives up, naming `what` it waited for, after a minute.
void Await(std::string_view what, const std::function<bool()>& condition);

// Latencies to within 2%. Holds no pointers, so it can live in shared memory.
class Histogram {
 public:
  void Add(std::int64_t nanoseconds);
  void Merge(const Histogram& other);
  [[nodiscard]] std::uint64_t count() const { return count_; }
  // Quantile 1 is the exact maximum. NaN when empty.
  [[nodiscard]] double Microseconds(double quantile) const;

 private:
  static constexpr unsigned kStepBits = 5;  // 32 steps for each power of two.
  std::array<std::uint64_t, (64 - kStepBits) << kStepBits> buckets_{};
  std::uint64_t count_ = 0;
  std::uint64_t max_ns_ = 0;
};

// NaN when empty.
double Median(std::vector<double> values);

// Calls `measure(contender)` for every contender in each round, so that a machine whose speed
// drifts treats all alike. Each round begins one contender later. Shows progress under `label`.
void Interleave(std::string_view label, int rounds, std::size_t contenders,
                const std::function<void(std::size_t)>& measure);

// The same, returning the median of each contender's results.
std::vector<double> InterleavedMedians(std::string_view label, int rounds, std::size_t contenders,
                                       const std::function<double(std::size_t)>& measure);

}  // namespace lockgraph::bench
