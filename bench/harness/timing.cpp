#include "harness/timing.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <thread>

#include "harness/failure.h"
#include "harness/report.h"

namespace lockgraph::bench {

void Sleep(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }

void Await(std::string_view what, const std::function<bool()>& condition) {
  constexpr int kPatienceSeconds = 60;
  const std::int64_t start = NowNs();
  while (!condition()) {
    const double waited = SecondsSince(start);
    if (waited > kPatienceSeconds) GiveUp("waited ", kPatienceSeconds, " s for ", what);
    Sleep(std::clamp(waited / 10, 0.0001, 0.02));
  }
}

void Histogram::Add(std::int64_t nanoseconds) {
  const auto value = static_cast<std::uint64_t>(std::max<std::int64_t>(nanoseconds, 0));
  const auto shift = static_cast<std::size_t>(std::bit_width(value >> (kStepBits + 1)));
  ++buckets_[(shift << kStepBits) + (value >> shift)];
  ++count_;
  max_ns_ = std::max(max_ns_, value);
}

void Histogram::Merge(const Histogram& other) {
  for (std::size_t index = 0; index < buckets_.size(); ++index) {
    buckets_[index] += other.buckets_[index];
  }
  count_ += other.count_;
  max_ns_ = std::max(max_ns_, other.max_ns_);
}

double Histogram::Microseconds(double quantile) const {
  if (count_ == 0) return NAN;
  const double rank = std::max(1.0, std::ceil(quantile * static_cast<double>(count_)));
  std::uint64_t seen = 0;
  std::uint64_t value = max_ns_;
  for (std::size_t index = 0; rank < static_cast<double>(count_); ++index) {
    seen += buckets_[index];
    if (static_cast<double>(seen) < rank) continue;
    const std::size_t shift = std::max<std::size_t>(index >> kStepBits, 1) - 1;
    const std::uint64_t lowest = (index - (shift << kStepBits)) << shift;
    value = std::min(max_ns_, lowest + (std::uint64_t{1} << shift) / 2);
    break;
  }
  return static_cast<double>(value) / 1e3;
}

double Median(std::vector<double> values) {
  std::erase_if(values, [](double value) { return std::isnan(value); });
  if (values.empty()) return NAN;
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

void Interleave(std::string_view label, int rounds, std::size_t contenders,
                const std::function<void(std::size_t)>& measure) {
  std::int64_t shown_ns = 0;
  for (int round = 0; round < rounds; ++round) {
    if (SecondsSince(shown_ns) > 0.5) {
      Progress(Concat(label, ": round ", round + 1, " of ", rounds));
      shown_ns = NowNs();
    }
    for (std::size_t turn = 0; turn < contenders; ++turn) {
      measure((turn + static_cast<std::size_t>(round)) % contenders);
    }
  }
}

std::vector<double> InterleavedMedians(std::string_view label, int rounds, std::size_t contenders,
                                       const std::function<double(std::size_t)>& measure) {
  std::vector<std::vector<double>> samples(contenders);
  Interleave(label, rounds, contenders,
             [&](std::size_t contender) { samples[contender].push_back(measure(contender)); });
  std::vector<double> medians(contenders);
  std::transform(samples.begin(), samples.end(), medians.begin(), Median);
  return medians;
}

}  // namespace lockgraph::bench
