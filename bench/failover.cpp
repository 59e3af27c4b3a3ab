#include <curl/curl.h>

#include <nlohmann/json.hpp>
#include <random>
#include <set>

#include "harness/command.h"
#include "workloads/bare_nats.h"
#include "workloads/goals.h"

namespace lockgraph::bench {
namespace {

// One member, and a client of its JSON gateway that keeps its connection.
class EtcdServer {
 public:
  explicit EtcdServer(const ScratchFolder& folder)
      : url_(Concat("http://", address_, ":23790")),
        server_(folder,
                {{NeedProgram("etcd", "install the package etcd-server"), "--listen-client-urls",
                  url_, "--advertise-client-urls", url_, "--listen-peer-urls",
                  Concat("http://", address_, ":23800"), "--election-timeout", "500"}}) {
    server_.AwaitReady([&] {
      lease_ = Post("lease/grant", {{"TTL", 3600}}).value("ID", "");
      return !lease_.empty();
    });
  }

  [[nodiscard]] const std::string& url() const { return url_; }

  void LockAndUnlock() const {
    // Names go in base64.
    const std::string key =
        Post("lock/lock", {{"name", "b3JkZXI6Nw=="}, {"lease", lease_}}).value("key", "");
    if (key.empty() || !Post("lock/unlock", {{"key", key}}).contains("header"))
      GiveUp("etcd refused its lock");
  }

 private:
  // etcd cannot have the kernel choose its ports.
  static std::string SomeLoopbackAddress() {
    std::random_device chance;
    return Concat("127.", chance() % 254 + 1, ".", chance() % 254 + 1, ".1");
  }

  static std::size_t Append(const char* bytes, std::size_t /*size*/, std::size_t count, void* to) {
    static_cast<std::string*>(to)->append(bytes, count);
    return count;
  }

  // Empty where there is no answer.
  [[nodiscard]] nlohmann::json Post(std::string_view path, const nlohmann::json& request) const {
    const std::string body = request.dump();
    std::string answer;
    curl_easy_setopt(curl_.get(), CURLOPT_URL, Concat(url_, "/v3/", path).c_str());
    curl_easy_setopt(curl_.get(), CURLOPT_PROXY, "");
    curl_easy_setopt(curl_.get(), CURLOPT_TIMEOUT, 30L);
    curl_easy_setopt(curl_.get(), CURLOPT_POSTFIELDS, body.c_str());
    curl_easy_setopt(curl_.get(), CURLOPT_WRITEFUNCTION, &Append);
    curl_easy_setopt(curl_.get(), CURLOPT_WRITEDATA, &answer);
    curl_easy_perform(curl_.get());
    nlohmann::json parsed = nlohmann::json::parse(answer, nullptr, false);
    return parsed.is_object() ? parsed : nlohmann::json::object();
  }

  std::string address_ = SomeLoopbackAddress();
  std::string url_;
  Server server_;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
  std::string lease_;
};

class FailoverCommand : public Command {
  std::vector<Option> Options() override {
    return {
        NumberOption("--rounds", "Rounds", rounds_, 1, 1000),
        NumberOption("--seconds", "Each measurement's time in a round", seconds_, 0.001, 60),
        NumberOption("--kills", "Homes that are killed, one after another", kills_, 1, 20),
        NumberOption("--lease-ms", "The agents' lease", lease_ms_, 200, 60'000),
    };
  }

  void Run(Report& report) override {
    const ScratchFolder folder;
    const BareNats nats(folder);
    const EtcdServer etcd(folder);
    Hosts hosts(folder, static_cast<std::size_t>(kills_) + 1,
                {"--nats", nats.url(), "--etcd", etcd.url(), "--lease-ms", Concat(lease_ms_)});
    Statement add(hosts[0].db, "SELECT lock_add_site('global', 'failover')");
    Await("the site", [&] { return add.Try() == SQLITE_OK; });
    Goals goals("failover_goals", "Failover, beside the goals");
    MeasureLocks(nats, etcd, hosts[1].db, report, goals);
    goals.AtMost("leases from a home's death to the next grant, at worst", KillHomes(hosts), 2);
    goals.AddTo(report);
  }

  void MeasureLocks(const BareNats& nats, const EtcdServer& etcd, const Connection& db,
                    Report& report, Goals& goals) const {
    Statement acquire(db, "SELECT lock_acquire('order:7', -1, 'X', 'global')");
    Statement release(db, "SELECT lock_release('order:7', 'X', 'global')");
    Await("a membership", [&] { return acquire.Try() == SQLITE_OK; });
    release.Run();
    const auto acquire_ns = [&] {
      const std::int64_t ns = TimeNs([&] { acquire.Run(); });
      release.Run();
      return ns;
    };
    const std::vector<std::pair<std::string, std::function<double()>>> trips = {
        {"NATS request and reply", [&] { return nats.RoundTripUs(seconds_); }},
        {"remote acquire", [&] { return MedianUs(seconds_, acquire_ns); }},
        {"remote acquire and release",
         [&] { return MedianUs(seconds_, [&] { return TimeNs(acquire_ns); }); }},
        {"etcd's lock and unlock", [&] {
           return MedianUs(seconds_, [&] { return TimeNs([&] { etcd.LockAndUnlock(); }); });
         }}};
    const std::vector<double> us =
        InterleavedMedians("failover", rounds_, trips.size(),
                           [&](std::size_t index) { return trips[index].second(); });
    Table table = {"failover", "A failover site at another host", {"what", "median_us"}};
    for (std::size_t index = 0; index < trips.size(); ++index) {
      table.rows.push_back({trips[index].first, us[index]});
    }
    report.tables.push_back(table);
    goals.AtMost("remote acquire: round trips", us[1] / us[0], 1.5);
    goals.AtLeast("pairs a second, over etcd's", us[3] / us[2], 10);
  }

  // Each home dies with a lock, which another host then asks for.
  [[nodiscard]] double KillHomes(Hosts& hosts) const {
    constexpr const char* kAcquire = "SELECT lock_acquire(?, 600000, 'X', 'global')";
    std::set<std::size_t> alive;
    for (std::size_t host = 0; host <= static_cast<std::size_t>(kills_); ++host) alive.insert(host);
    double worst = 0;
    for (std::size_t home = 0; alive.erase(home) != 0 && !alive.empty();) {
      const Connection& asker = hosts[*alive.begin()].db;
      const std::int64_t token = hosts[home].db.Integer(kAcquire, home);
      hosts.KillAgent(home);
      const std::int64_t start = NowNs();
      if (asker.Integer(kAcquire, home) <= token) GiveUp("a token has fallen");
      worst = std::max(worst, SecondsSince(start) * 1000 / lease_ms_);
      home = static_cast<std::size_t>(asker.Integer(
          "SELECT unicode(host) - unicode('a') FROM lock_sites WHERE site = 'global'"));
    }
    return worst;
  }

  int rounds_ = 9;
  double seconds_ = 0.1;
  int kills_ = 3;
  int lease_ms_ = 5000;
};

const Registration<FailoverCommand> kFailover("failover",
                                              "A site that fails over, beside etcd's own lock");

}  // namespace
}  // namespace lockgraph::bench
