#include "nats.h"

#include <nats/nats.h>

#include <fstream>

#include "core/error.h"
#include "os/files.h"

namespace lockgraph::cli {
namespace {

constexpr std::int64_t kReconnectWaitMs = 100;
constexpr std::int64_t kPingMs = 500;
constexpr int kPingsMissed = 3;
constexpr std::int64_t kWriteDeadlineMs = 1000;
constexpr std::int64_t kClosePatienceMs = 1000;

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
  if (!settings.tls_ca.empty() || !settings.tls_cert.empty()) {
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
    natsConnection_GetConnectedUrl(connection, url.data(), url.size());
    static_cast<Client*>(self)->handlers.log("connected to " + WithoutSecrets(url.data()));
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
    // The client would take an empty one for its default.
    if (Trim(url).empty()) Fail(Cause::kInvalid, "--nats cannot be empty");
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
  natsConnection_Publish(client_->connection, client_->SubjectOf(host).c_str(), packet.data(),
                         static_cast<int>(packet.size()));
}

std::size_t Nats::MaxPacketBytes() const {
  return static_cast<std::size_t>(natsConnection_GetMaxPayload(client_->connection));
}

void Nats::Close() {
  natsConnection_FlushTimeout(client_->connection, kClosePatienceMs);
  client_.reset();
}

}  // namespace lockgraph::cli
