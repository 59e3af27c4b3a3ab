#include "bridge/broker_address.h"

#include <fstream>

#include "core/error.h"
#include "os/files.h"

namespace lockgraph::bridge {
namespace {

constexpr int kPlainPort = 1883;
constexpr int kTlsPort = 8883;
constexpr int kLastPort = 65535;
constexpr auto kPlainSchemes = std::to_array<std::string_view>({"mqtt", "tcp"});
constexpr auto kTlsSchemes = std::to_array<std::string_view>({"mqtts", "tls", "ssl"});

void RequireOfUrl(bool holds) {
  if (holds) return;
  Fail(Cause::kInvalid, "--mqtt takes a URL like mqtt://host:1883 or mqtts://user:password@host");
}

std::string ReadPassword(const std::string& path) {
  std::string line;
  if (!std::getline(std::ifstream(path), line)) os::FailIo("read a password from", path);
  return std::string(Trim(line));
}

}  // namespace

BrokerAddress ReadBrokerAddress(const BrokerSettings& settings) {
  BrokerAddress address{.tls = !settings.tls_ca.empty() || !settings.tls_cert.empty()};
  std::string_view rest = Trim(settings.url);
  if (const std::size_t end = rest.find("://"); end != std::string_view::npos) {
    const bool asks_for_tls = ParseWord<int>(rest.substr(0, end), kTlsSchemes).has_value();
    RequireOfUrl(asks_for_tls || ParseWord<int>(rest.substr(0, end), kPlainSchemes));
    address.tls |= asks_for_tls;
    rest.remove_prefix(end + 3);
  }
  if (const std::size_t at = rest.rfind('@'); at != std::string_view::npos) {
    const std::size_t colon = std::min(rest.find(':'), at);
    address.user = rest.substr(0, colon);
    if (colon < at) address.password = rest.substr(colon + 1, at - colon - 1);
    rest.remove_prefix(at + 1);
  }
  if (rest.ends_with('/')) rest.remove_suffix(1);

  address.port = address.tls ? kTlsPort : kPlainPort;
  if (const std::size_t colon = rest.rfind(':');
      colon != std::string_view::npos && !rest.ends_with(']')) {
    const std::int64_t port = ParseInteger(rest.substr(colon + 1)).value_or(0);
    RequireOfUrl(port >= 1 && port <= kLastPort);
    address.port = static_cast<int>(port);
    rest = rest.substr(0, colon);
  }
  const bool is_ipv6 = rest.starts_with('[') && rest.ends_with(']');
  address.host = is_ipv6 ? rest.substr(1, rest.size() - 2) : rest;
  RequireOfUrl(!address.host.empty() &&
               address.host.find_first_of(is_ipv6 ? "/, " : "/, :") == std::string::npos);

  if (settings.password_file.empty()) return address;
  if (!address.user) Fail(Cause::kInvalid, "--password-file needs a user, as in mqtt://user@host");
  address.password = ReadPassword(settings.password_file);
  return address;
}

}  // namespace lockgraph::bridge
