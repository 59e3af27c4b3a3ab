#include "bridge/bridge.h"

#include <atomic>
#include <csignal>

#include "embedded.h"
#include "locks.h"
#include "subcommand.h"

namespace lockgraph::cli {
namespace {

std::atomic<bool> bridge_is_stopping = false;

int Bridge(const Invocation& invocation, const bridge::Settings& settings) {
  for (const int signal : {SIGTERM, SIGINT}) {
    std::signal(signal, [](int) { bridge_is_stopping = true; });
  }
  const auto stopping = [] { return bridge_is_stopping.load(); };
  const auto log = [&](std::string_view event) { LogEvent(event, invocation.json); };
  try {
    const auto session = OpenSession(invocation.database, stopping);
    bridge::Run(settings, {.database = invocation.database,
                           .open =
                               [](const std::string& path) {
                                 return store::Database(OpenWithExtension(path.c_str()));
                               },
                           .bell = session->header().switch_futex,
                           .stopping = stopping,
                           .log = log});
  } catch (const Error& error) {
    if (error.cause() != Cause::kInterrupted) throw;
  }
  log("stopped");
  return kExitDone;
}

}  // namespace

Handler DeclareBridge(CLI::App& parser) {
  const auto settings = std::make_shared<bridge::Settings>();
  bridge::BrokerSettings& broker = settings->broker;
  parser
      .add_option("--mqtt", broker.url, "The broker, as mqtt://host or mqtts://user:password@host")
      ->required()
      ->type_name("URL")
      ->envname("LOCKGRAPH_MQTT");
  const auto file = [&](const char* flag, std::string& path, const char* help) {
    return parser.add_option(flag, path, help)->check(CLI::ExistingFile);
  };
  file("--devices", settings->devices_file, "A JSON file of the devices")->required();
  file("--password-file", broker.password_file, "A file with the password on its first line");
  file("--tls-ca", broker.tls_ca, "The authority that signed the broker's certificate");
  CLI::Option* certificate = file("--tls-cert", broker.tls_cert, "The bridge's certificate");
  certificate->needs(file("--tls-key", broker.tls_key, "Its private key")->needs(certificate));
  bridge::HubSettings& hub = settings->hub;
  parser.add_option("--prefix", hub.prefix, "What the bridge's own topics begin with")
      ->type_name("TOPIC")
      ->capture_default_str();
  parser.add_option("--discovery-prefix", hub.discovery_prefix, "Where Home Assistant looks")
      ->type_name("TOPIC")
      ->capture_default_str();
  parser.add_flag("--no-discovery", hub.no_discovery, "Announce nothing to Home Assistant");
  return [settings](const Invocation& invocation) { return Bridge(invocation, *settings); };
}

}  // namespace lockgraph::cli
