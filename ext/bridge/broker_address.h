#pragma once

#include <optional>
#include <string>

namespace lockgraph::bridge {

// As the command line gives them.
struct BrokerSettings {
  std::string url;
  std::string password_file;
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
};

struct BrokerAddress {
  std::string host;
  int port = 0;
  bool tls = false;
  std::optional<std::string> user;
  std::optional<std::string> password;
};

// Raises `invalid` or `io`. No message quotes any part of the URL, which may have a password.
BrokerAddress ReadBrokerAddress(const BrokerSettings& settings);

}  // namespace lockgraph::bridge
