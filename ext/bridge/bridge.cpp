#include "bridge/bridge.h"

#include <unistd.h>

#include <algorithm>

#include "bridge/router.h"
#include "bridge/topics.h"
#include "core/hash.h"
#include "os/clock.h"

namespace lockgraph::bridge {
namespace {

constexpr std::string_view kLockName = "lockgraph:bridge";
constexpr std::size_t kEventsInOneCommit = 256;
constexpr std::int64_t kShortestNapNs = 200 * os::kMicrosecondNs;
// It looks this often though nothing rings, as a setter may die between commit and ring.
constexpr std::int64_t kLongestNapNs = 100 * os::kMillisecondNs;

// The lock that makes this the one bridge. It is on a connection that never waits, so that no
// deadlock scheme has a reason to take it away.
class Post {
 public:
  explicit Post(const Host& host) : locks_(host.open(":memory:"), host.stopping) {
    locks_.Value("lock_use_space(?)", host.database);
  }

  bool TryToTake() {
    token_ = ParseInteger(locks_.Value("lock_try(?)", kLockName)).value_or(0);
    return token_ != 0;
  }

  void CheckHeld() {
    const bool is_held = locks_.Value("lock_check(?, ?)", kLockName, token_) == "1";
    if (!is_held)
      Fail(Cause::kKilled, "the lock ", Quote(kLockName), " was taken from this bridge");
  }

 private:
  Table locks_;
  std::int64_t token_ = 0;
};

// The same after a restart, so that the broker drops the old connection at once.
std::string ClientId(const std::string& database) {
  std::array<char, 256> machine{};
  gethostname(machine.data(), machine.size() - 1);
  // Every broker must take 23 letters and digits.
  constexpr std::uint64_t kFourteenDigits = 100'000'000'000'000;
  return Concat("lockgraph", HashBytes(HashBytes(0, machine.data()), database) % kFourteenDigits);
}

void TidyPrefix(std::string_view flag, std::string& prefix) {
  if (prefix.ends_with('/')) prefix.pop_back();
  CheckTopic(flag, prefix);
}

// Returns false where it is to stop instead.
bool StandBy(Post& post, const Host& host) {
  if (post.TryToTake()) return true;
  host.log("standing by, as another bridge serves this database");
  do {
    os::Sleep(kLongestNapNs);
  } while (!host.stopping() && !post.TryToTake());
  return !host.stopping();
}

void Relay(Router& router, Broker& broker, Post& post, const Host& host) {
  std::int64_t nap_ns = kLongestNapNs;
  while (!host.stopping()) {
    post.CheckHeld();
    const std::uint32_t heard = switches::Listen(host.bell);
    const std::vector<Event> events = broker.TakeEvents(kEventsInOneCommit);
    for (const Event& event : events) {
      if (event.kind == Event::Kind::kConnected) broker.Subscribe(router.Filters());
      router.Handle(event);
    }
    const Messages messages = router.Finish();
    broker.Publish(messages);
    if (!events.empty() || !messages.empty()) continue;
    os::FutexWait(host.bell, heard, std::clamp<std::int64_t>(router.IdleNs(), 0, nap_ns));
    // A set in a transaction rings before it is committed, so look again soon.
    nap_ns = host.bell.load() != heard ? kShortestNapNs : std::min(2 * nap_ns, kLongestNapNs);
  }
  broker.Publish(router.Farewell());
}

}  // namespace

void Run(Settings settings, const Host& host) {
  TidyPrefix("--prefix", settings.hub.prefix);
  TidyPrefix("--discovery-prefix", settings.hub.discovery_prefix);
  const BrokerAddress address = ReadBrokerAddress(settings.broker);
  const DevicesFile file = ReadDevicesFile(settings.devices_file, settings.hub.prefix);
  // A trial, so that one that will stand by names a bad setting now, and not when it is needed.
  Table(host.open(":memory:"), host.stopping).Register(file);

  Post post(host);
  if (!StandBy(post, host)) return;
  Table table(host.open(host.database), host.stopping);
  table.Register(file);
  host.log(
      Concat("serving ", file.devices.size(), file.devices.size() == 1 ? " device" : " devices"));
  if (!table.is_wal()) {
    host.log("each message waits for the disk and for readers; use PRAGMA journal_mode = WAL");
  }
  const Hub hub(settings.hub, file.devices);
  Router router(file.devices, hub, table, host.log);
  Broker broker(
      settings.broker, address, ClientId(host.database), hub.Status(false),
      [&] { switches::Ring(host.bell); }, host.log);
  Relay(router, broker, post, host);
}

}  // namespace lockgraph::bridge
