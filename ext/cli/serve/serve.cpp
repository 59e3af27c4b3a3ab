// The agent: the main thread waits for this host's connections, and the NATS client's threads
// bring packets. They take turns. Two further threads send and receive the renewals of leases,
// and one more talks to etcd.

#include <atomic>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <thread>

#include "cluster/agent.h"
#include "lock/sleeper.h"
#include "locks.h"
#include "serve/etcd.h"
#include "serve/nats.h"
#include "serve/repeater.h"
#include "sqlite/binding/json.h"
#include "subcommand.h"

namespace lockgraph::cli {
namespace {

struct ServeOptions {
  NatsSettings nats;
  EtcdSettings etcd;
  std::int64_t lease_ms = 5000;
};

// After this a stopping agent no longer waits for a latch or the durable file.
constexpr std::int64_t kStopTimeoutNs = 2 * os::kSecondNs;
std::atomic<std::int64_t> stop_by_ns = 0;

void AskToStop(int /*signal*/) {
  if (stop_by_ns == 0) stop_by_ns = os::DeadlineAfter(kStopTimeoutNs);
}
bool IsStopOverdue() { return stop_by_ns != 0 && os::MonotonicNs() > stop_by_ns; }

void CheckClusterName(std::string_view flag, std::string_view name) {
  if (name.empty() || name.size() > kMaxHostBytes) {
    Fail(Cause::kInvalid, flag, " must have 1 to ", kMaxHostBytes, " bytes");
  }
}

int Serve(const Invocation& invocation, const ServeOptions& options) {
  CheckClusterName("--host", options.nats.host);
  CheckClusterName("--cluster", options.nats.cluster);
  for (const int signal : {SIGTERM, SIGINT}) std::signal(signal, AskToStop);
  const auto log = [&](std::string_view event) { LogEvent(event, invocation.json); };
  const auto session = OpenSession(invocation.database, IsStopOverdue);

  std::optional<Etcd> etcd;
  failover::Transact transact;
  if (!options.etcd.urls.empty()) {
    // So that a member which has fallen silent leaves time to try the others.
    etcd.emplace(options.etcd, options.nats.cluster,
                 std::clamp<std::int64_t>(options.lease_ms / 4, 400, 2000));
    transact = std::bind_front(&Etcd::Transact, &*etcd);
  }

  std::mutex turn;
  // The agent comes and goes under both.
  std::mutex renewals_turn;
  std::optional<cluster::Agent> agent;
  Nats nats(options.nats,
            {[&](std::string_view packet) {
               const std::lock_guard guard(turn);
               if (agent && stop_by_ns == 0) agent->OnPacket(packet);
             },
             [&](std::string_view packet) {
               const std::lock_guard guard(renewals_turn);
               if (agent) agent->OnRenewal(packet);
             },
             log, [&](const Error& error) { _exit(Report(error, invocation.json)); }});
  std::unique_lock guard(turn);
  {
    const std::lock_guard other(renewals_turn);
    agent.emplace(
        *session, options.nats.host, options.lease_ms * os::kMillisecondNs,
        cluster::Transport{[&](auto host, auto packet) { nats.Send(host, packet); },
                           [&] { return nats.MaxPacketBytes(); }, log,
                           [&](auto host, auto packet) { nats.SendRenewal(host, packet); },
                           transact, [&] { return nats.IsConnected(); }});
  }
  std::optional<Repeater> renewer(std::in_place, agent->renewal_tick_ns(), [&] { agent->Renew(); });
  std::jthread member([&](const std::stop_token& stop) { agent->KeepMembership(stop); });
  std::optional<std::string> objection;
  // The other threads must have let go of the agent before it ends, or the client does.
  const auto leave = [&] {
    renewer.reset();
    member = {};
    {
      const std::lock_guard other(renewals_turn);
      agent.reset();
    }
    guard.unlock();
    nats.Close();
  };
  try {
    lock::Sleeper sleeper(*session, os::kForeverNs);
    while (stop_by_ns == 0 && !agent->objection()) {
      session->file().CheckIntact();
      nats.CheckOpen();
      sleeper.ListenBeforeLooking();
      agent->Work();
      const std::int64_t tick_ns = agent->tick_ns();
      guard.unlock();
      sleeper.Nap(tick_ns);
      guard.lock();
    }
    objection = agent->objection();
    agent->Stop();
  } catch (...) {
    leave();
    throw;
  }
  leave();
  if (objection) Fail(Cause::kInvalid, *objection);
  log("stopped");
  return kExitDone;
}

}  // namespace

Handler DeclareServe(CLI::App& parser) {
  const auto options = std::make_shared<ServeOptions>();
  NatsSettings& nats = options->nats;
  parser.add_option("--nats", nats.urls, "A server; repeat it, or use commas, for several")
      ->required()
      ->type_name("URL")
      ->envname("LOCKGRAPH_NATS")
      ->delimiter(',')
      ->allow_extra_args(false);
  parser.add_option("--host", nats.host, "This host's name in the cluster")
      ->required()
      ->type_name("NAME");
  parser.add_option("--cluster", nats.cluster, "Keeps clusters on one NATS apart")
      ->type_name("NAME")
      ->capture_default_str();
  parser.add_option("--lease-ms", options->lease_ms, "How long a silent host keeps its locks here")
      ->capture_default_str()
      ->check(CLI::Range(protocol::kShortestLeaseNs / os::kMillisecondNs,
                         protocol::kLongestLeaseNs / os::kMillisecondNs));
  const auto file = [&](const char* flag, std::string& path, const char* help) {
    return parser.add_option(flag, path, help)->check(CLI::ExistingFile);
  };
  file("--credentials", nats.credentials, "A NATS .creds file");
  file("--token-file", nats.token_file, "A file with a NATS token on its first line");
  file("--tls-ca", nats.tls_ca, "The authority that signed the servers' certificates");
  CLI::Option* certificate = file("--tls-cert", nats.tls_cert, "This host's certificate");
  certificate->needs(file("--tls-key", nats.tls_key, "Its private key")->needs(certificate));
  EtcdSettings& etcd = options->etcd;
  CLI::Option* members =
      parser.add_option("--etcd", etcd.urls, "For failover sites: a member of etcd, or several")
          ->type_name("URL")
          ->envname("LOCKGRAPH_ETCD")
          ->delimiter(',')
          ->allow_extra_args(false);
  file("--etcd-credentials", etcd.credentials, "A file with USER:PASSWORD")->needs(members);
  file("--etcd-tls-ca", etcd.tls_ca, "As --tls-ca, for etcd")->needs(members);
  certificate = file("--etcd-tls-cert", etcd.tls_cert, "As --tls-cert, for etcd")->needs(members);
  certificate->needs(file("--etcd-tls-key", etcd.tls_key, "Its private key")->needs(certificate));
  return [options](const Invocation& invocation) { return Serve(invocation, *options); };
}

}  // namespace lockgraph::cli
