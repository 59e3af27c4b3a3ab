#include "nats.h"

#include <nats/nats.h>

#include <algorithm>
#include <fstream>

#include "core/error.h"
#include "os/files.h"

namespace lockgraph::cli {
namespace {

constexpr std::int64_t kReconnectWaitMs = 100;
constexpr std::int64_t kPingMs = 500;
constexpr int kPingsMissed = 3;
constexpr std::int64_t kWriteDeadlineMs = 1000;
constexpr std::int64_t kCloseTimeoutMs = 1000;

// Any bytes as one token of a subject, with no dot, space or wildcard.
std::string SubjectToken(std::string_view name) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
  constexpr std::string_view kHex = "0123456789ABCDEF";
  std::string token;
  for (const char letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    if (kPlain.find(letter) != std::string_view::npos) {
      token += letter;
    } else {
      token += {'%', kHex[byte / 16], kHex[byte % 16]};
    }
  }
  return token;
}

std::string WithoutSecrets(std::string_view url) {
  const std::size_t at = url.rfind('@');
  return Printable(at == std::string_view::npos ? url : url.substr(at + 1));
}

// The client would take a missing host for localhost, and the start of a password that was cut at a
// comma for a host. So no message here quotes any part.
void CheckUrl(std::string_view url, bool is_first) {
  if (url.empty()) Fail(Cause::kInvalid, "--nats cannot be empty");
  const std::size_t scheme = url.find("://");
  const std::size_t at = url.rfind('@');
  if (!is_first && scheme == std::string_view::npos && at != std::string_view::npos) {
    Fail(Cause::kInvalid, "--nats is split at commas, so a password or token in it cannot have ",
         "one, and each URL with a password or token must start with nats:// or tls://");
  }
  if (at != std::string_view::npos) {
    url.remove_prefix(at + 1);
  } else if (scheme != std::string_view::npos) {
    url.remove_prefix(scheme + 3);
  }
  url = url.substr(0, url.find('/'));
  const std::size_t colon = url.ends_with(']') ? std::string_view::npos : url.rfind(':');
  if (url.empty() || colon == 0 ||
      (colon != std::string_view::npos && !ParseInteger(url.substr(colon + 1)))) {
    Fail(Cause::kInvalid, "--nats takes URLs like nats://host:4222 or tls://user:password@host");
  }
}

// The client itself ignores the scheme, and would send a password in the clear.
bool AsksForTls(std::string_view url) { return SameWord(Trim(url).substr(0, 6), "tls://"); }

// The client's own longer texts can quote a URL.
void CheckNats(natsStatus status, std::string_view doing, Cause cause = Cause::kInvalid) {
  if (status != NATS_OK) Fail(cause, "cannot ", doing, ": ", natsStatus_GetText(status));
}

std::string ReadSecret(const std::string& path) {
  std::string line;
  if (!std::getline(std::ifstream(path), line)) os::FailIo("read a token from", path);
  return std::string(Trim(line));
}

void SetSecurity(natsOptions* options, const NatsSettings& settings) {
  if (!settings.credentials.empty()) {
    CheckNats(
        natsOptions_SetUserCredentialsFromFiles(options, settings.credentials.c_str(), nullptr),
        "use the credentials");
  }
  if (!settings.token_file.empty()) {
    CheckNats(natsOptions_SetToken(options, ReadSecret(settings.token_file).c_str()),
              "use the token");
  }
  if (!settings.tls_ca.empty()) {
    CheckNats(natsOptions_LoadCATrustedCertificates(options, settings.tls_ca.c_str()),
              Concat("load the authority ", Printable(settings.tls_ca)));
  }
  if (!settings.tls_cert.empty()) {
    CheckNats(natsOptions_LoadCertificatesChain(options, settings.tls_cert.c_str(),
                                                settings.tls_key.c_str()),
              Concat("load the certificate ", Printable(settings.tls_cert), " and its key"));
  }
  if (!settings.tls_ca.empty() || !settings.tls_cert.empty() ||
      std::ranges::any_of(settings.urls, AsksForTls)) {
    CheckNats(natsOptions_SetSecure(options, true), "use TLS");
  }
}

}  // namespace

struct Nats::Client {
  static void OnMessage(natsConnection* /*connection*/, natsSubscription* /*subscription*/,
                        natsMsg* message, void* self) {
    const auto size = static_cast<std::size_t>(natsMsg_GetDataLength(message));
    static_cast<Client*>(self)->handlers.receive({natsMsg_GetData(message), size});
    natsMsg_Destroy(message);
  }
  static void OnConnected(natsConnection* connection, void* self) {
    std::array<char, 1024> url{};
    // A URL that is cut short may have lost the `@` that marks its secret.
    const bool whole =
        natsConnection_GetConnectedUrl(connection, url.data(), url.size()) == NATS_OK;
    static_cast<Client*>(self)->handlers.log(whole ? "connected to " + WithoutSecrets(url.data())
                                                   : "connected");
  }
  static void OnDisconnected(natsConnection* connection, void* self) {
    if (!natsConnection_IsClosed(connection))
      static_cast<Client*>(self)->handlers.log("lost the NATS server");
  }
  static void OnError(natsConnection* /*connection*/, natsSubscription* /*subscription*/,
                      natsStatus status, void* self) {
    static_cast<Client*>(self)->handlers.log(Concat("NATS: ", natsStatus_GetText(status)));
  }

  [[nodiscard]] std::string SubjectOf(std::optional<std::string_view> host) const {
    return host ? Concat(prefix, "host.", SubjectToken(*host)) : prefix + "all";
  }

  // Waits for the client's threads.
  ~Client() {
    for (natsSubscription* subscription : subscriptions) natsSubscription_Destroy(subscription);
    natsConnection_Destroy(connection);
    natsOptions_Destroy(options);
    nats_CloseAndWait(0);
  }

  Handlers handlers;
  std::string prefix;
  bool reported_size = false;
  natsOptions* options = nullptr;
  natsConnection* connection = nullptr;
  std::vector<natsSubscription*> subscriptions;
};

Nats::Nats(const NatsSettings& settings, Handlers handlers) : client_(std::make_unique<Client>()) {
  Client& client = *client_;
  client.handlers = std::move(handlers);
  client.prefix = Concat("lockgraph.", SubjectToken(settings.cluster), ".");
  std::vector<const char*> urls;
  std::string shown;
  for (const std::string& url : settings.urls) {
    CheckUrl(Trim(url), urls.empty());
    urls.push_back(url.c_str());
    shown += Concat(shown.empty() ? "" : ", ", WithoutSecrets(url));
  }

  CheckNats(natsOptions_Create(&client.options), "start the NATS client", Cause::kIo);
  natsOptions* options = client.options;
  for (const natsStatus status : {
           natsOptions_SetServers(options, urls.data(), static_cast<int>(urls.size())),
           natsOptions_SetName(options, ("lockgraph " + SubjectToken(settings.host)).c_str()),
           // Otherwise each message waits a millisecond for company.
           natsOptions_SetSendAsap(options, true),
           natsOptions_SetNoEcho(options, true),
           natsOptions_SetMaxReconnect(options, -1),
           natsOptions_SetReconnectWait(options, kReconnectWaitMs),
           natsOptions_SetReconnectJitter(options, kReconnectWaitMs, kReconnectWaitMs),
           natsOptions_SetPingInterval(options, kPingMs),
           natsOptions_SetMaxPingsOut(options, kPingsMissed),
           natsOptions_SetWriteDeadline(options, kWriteDeadlineMs),
           natsOptions_SetDisconnectedCB(options, Client::OnDisconnected, &client),
           natsOptions_SetReconnectedCB(options, Client::OnConnected, &client),
           natsOptions_SetErrorHandler(options, Client::OnError, &client),
       }) {
    CheckNats(status, "set up the NATS client");
  }
  SetSecurity(options, settings);
  CheckNats(natsConnection_Connect(&client.connection, options), "connect to " + shown,
            Cause::kSiteDown);
  for (const std::string& subject :
       {client.SubjectOf(std::nullopt), client.SubjectOf(settings.host)}) {
    CheckNats(natsConnection_Subscribe(&client.subscriptions.emplace_back(), client.connection,
                                       subject.c_str(), Client::OnMessage, &client),
              "subscribe to " + subject, Cause::kSiteDown);
  }
  Client::OnConnected(client.connection, &client);
}

Nats::~Nats() = default;

void Nats::Send(std::optional<std::string_view> host, std::string_view packet) {
  // What piled up during an outage would only arrive too late.
  if (natsConnection_Status(client_->connection) != NATS_CONN_STATUS_CONNECTED) return;
  const natsStatus status =
      natsConnection_Publish(client_->connection, client_->SubjectOf(host).c_str(), packet.data(),
                             static_cast<int>(packet.size()));
  if (status == NATS_MAX_PAYLOAD && !std::exchange(client_->reported_size, true)) {
    client_->handlers.log(
        Concat("other hosts cannot find this one until the server's max_payload is at least ",
               packet.size()));
  }
}

void Nats::CheckOpen() const {
  if (!natsConnection_IsClosed(client_->connection)) return;
  const char* text = nullptr;
  Fail(Cause::kSiteDown, "the NATS server has turned this agent away: ",
       natsStatus_GetText(natsConnection_GetLastError(client_->connection, &text)));
}

std::size_t Nats::MaxPacketBytes() const {
  return static_cast<std::size_t>(natsConnection_GetMaxPayload(client_->connection));
}

void Nats::Close() {
  natsConnection_FlushTimeout(client_->connection, kCloseTimeoutMs);
  client_.reset();
}

}  // namespace lockgraph::cli
