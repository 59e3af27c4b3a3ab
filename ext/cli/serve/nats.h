#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"

namespace lockgraph::cli {

struct NatsSettings {
  std::vector<std::string> urls;
  std::string credentials;
  std::string token_file;
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
  std::string cluster = "default";
  std::string host;
};

// One host's connection to NATS. It reconnects unless a server turns it away, and loses what is
// sent meanwhile.
class Nats {
 public:
  // All are called from the client's threads, until Close() has returned.
  struct Handlers {
    std::function<void(std::string_view packet)> receive;
    // On a thread of its own.
    std::function<void(std::string_view packet)> receive_renewal;
    std::function<void(std::string_view event)> log;
    // The client is stuck for good, and so is any thread that calls it. This must end the process.
    std::function<void(const Error&)> give_up;
  };

  // Raises `site_down` where no server lets it in. No message quotes a URL's user or password.
  Nats(const NatsSettings& settings, Handlers handlers);
  ~Nats();

  // With no host, to all of them.
  void Send(std::optional<std::string_view> host, std::string_view packet);
  void SendRenewal(std::string_view host, std::string_view packet);
  [[nodiscard]] bool IsConnected() const;
  [[nodiscard]] std::size_t MaxPacketBytes() const;
  // Raises `site_down` where the client has given up for good, or has been denied a subject.
  void CheckOpen() const;
  void Close();

 private:
  struct Client;
  std::unique_ptr<Client> client_;
};

}  // namespace lockgraph::cli
