#include "space/metrics.h"

#include "locks.h"
#include "subcommand.h"

namespace lockgraph::cli {
namespace {

using table::Stat;

constexpr auto kAbortStats = std::to_array<std::pair<Cause, Stat>>({
    {Cause::kDeadlock, Stat::kDeadlocks},
    {Cause::kDied, Stat::kDied},
    {Cause::kWounded, Stat::kWounded},
    {Cause::kKilled, Stat::kKilled},
    {Cause::kLeaseLost, Stat::kLeasesLost},
});

// Exact, and with no zeros at the end.
std::string AsSeconds(std::int64_t us) {
  constexpr std::int64_t kSecondUs = 1'000'000;
  std::string text = Concat(us / kSecondUs, ".", Concat(kSecondUs + us % kSecondUs).substr(1));
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

// Prometheus's text format. No label holds a user's text.
class Exposition {
 public:
  void Begin(std::string_view name, std::string_view type, std::string_view help) {
    name_ = Concat("lockgraph_", name);
    text += Concat("# HELP ", name_, " ", help, "\n# TYPE ", name_, " ", type, "\n");
  }
  void Sample(std::string_view suffix, const auto& value) {
    text += Concat(name_, suffix, " ", value, "\n");
  }
  void Counter(std::string_view name, std::int64_t value, std::string_view help) {
    Begin(name, "counter", help);
    Sample("", value);
  }
  void Gauge(std::string_view name, const auto& value, std::string_view help) {
    Begin(name, "gauge", help);
    Sample("", value);
  }

  std::string text;

 private:
  std::string name_;
};

void AddHistogram(Exposition& out, const table::WaitHistogram& histogram) {
  out.Begin("wait_seconds", "histogram", "How long the waits that have ended lasted.");
  std::int64_t count = 0;
  for (std::size_t bucket = 0; bucket < histogram.counts.size(); ++bucket) {
    count += histogram.counts.at(bucket);
    const bool is_last = bucket == table::kWaitBoundsUs.size();
    const std::string bound = is_last ? "+Inf" : AsSeconds(table::kWaitBoundsUs.at(bucket));
    out.Sample(Concat("_bucket{le=\"", bound, "\"}"), count);
  }
  out.Sample("_sum", AsSeconds(histogram.total_us));
  out.Sample("_count", count);
}

std::string MetricsText(const space::Metrics& metrics) {
  const table::Totals& totals = metrics.totals;
  const auto stat = [&](Stat which) { return totals.stats.at(static_cast<std::size_t>(which)); };
  Exposition out;
  out.Counter("requests_total", totals.requests, "Requests that were granted or queued.");
  out.Counter("waits_total", stat(Stat::kWaits), "Requests that queued.");
  out.Counter("timeouts_total", stat(Stat::kTimeouts), "Waits of connections that ran out.");
  out.Begin("aborts_total", "counter", "Aborted transactions.");
  for (const auto& [cause, which] : kAbortStats) {
    out.Sample(Concat("{cause=\"", Word(cause), "\"}"), stat(which));
  }
  out.Counter("dead_connections_total", stat(Stat::kReaped),
              "Connections whose process ended without closing them.");
  out.Counter("history_dropped_total", totals.history_dropped, "Events left out of the history.");
  AddHistogram(out, metrics.wait_times);
  out.Gauge("oldest_wait_seconds", AsSeconds(metrics.oldest_wait_us),
            "The age of the oldest request that waits now, or 0.");
  out.Gauge("waiting_requests", metrics.waiting, "Requests that wait now.");
  out.Gauge("locked_names", metrics.names, "Names that are held or waited for.");
  out.Gauge("connections", metrics.connections, "Connections in the space.");
  out.Gauge("named_transactions", metrics.named_transactions, "Named transactions.");
  out.Gauge("in_doubt_transactions", metrics.in_doubt,
            "Prepared transactions that have lost their owner.");
  out.Gauge("used_bytes", metrics.used_bytes, "The size of the lock table.");
  out.Gauge("limit_bytes", metrics.limit_bytes, "The size at which new locks are refused.");
  return out.text;
}

}  // namespace

Handler DeclareMetrics(CLI::App& /*parser*/) {
  return [](const Invocation& invocation) {
    if (invocation.json) {
      Fail(Cause::kInvalid, "metrics are Prometheus text; for JSON, see lockgraph status ",
           "--tables lock_stats");
    }
    Print(MetricsText(space::ReadMetrics(*OpenSession(invocation.database))));
    return kExitDone;
  };
}

}  // namespace lockgraph::cli
