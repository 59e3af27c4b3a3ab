#include "serve/nats.h"

#include <nats/nats.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "core/error.h"
#include "os/clock.h"
#include "serve/network.h"
#include "serve/repeater.h"

namespace lockgraph::cli {
namespace {

constexpr std::int64_t kReconnectWaitMs = 100;
constexpr std::int64_t kPingMs = 500;
constexpr int kPingsMissed = 3;
constexpr std::int64_t kWriteDeadlineMs = 1000;
constexpr std::int64_t kCloseTimeoutMs = 1000;
constexpr std::int64_t kConnectTimeoutMs = 2000;
// On top of that for each server.
constexpr std::int64_t kHandshakeTimeoutMs = 5000;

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
  static void OnRenewal(natsConnection* /*connection*/, natsSubscription* /*subscription*/,
                        natsMsg* message, void* self) {
    const auto size = static_cast<std::size_t>(natsMsg_GetDataLength(message));
    static_cast<Client*>(self)->handlers.receive_renewal({natsMsg_GetData(message), size});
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
    if (status == NATS_NOT_PERMITTED) static_cast<Client*>(self)->denied = true;
    static_cast<Client*>(self)->handlers.log(Concat("NATS: ", natsStatus_GetText(status)));
  }

  [[nodiscard]] std::string SubjectOf(std::optional<std::string_view> host) const {
    return host ? Concat(prefix, "host.", EscapedName(*host)) : prefix + "all";
  }

  [[nodiscard]] std::string RenewalSubjectOf(std::string_view host) const {
    return Concat(prefix, "lease.", EscapedName(host));
  }

  void Subscribe(const std::string& subject, natsMsgHandler handler) {
    CheckNats(natsConnection_Subscribe(&subscriptions.emplace_back(), connection, subject.c_str(),
                                       handler, this),
              "subscribe to " + subject, Cause::kSiteDown);
  }

  void Publish(const std::string& subject, std::string_view packet) {
    // What piled up during an outage would only arrive too late.
    if (natsConnection_Status(connection) != NATS_CONN_STATUS_CONNECTED) return;
    const natsStatus status = natsConnection_Publish(connection, subject.c_str(), packet.data(),
                                                     static_cast<int>(packet.size()));
    if (status == NATS_MAX_PAYLOAD && !reported_size.exchange(true)) {
      handlers.log(
          Concat("other hosts cannot find this one until the server's max_payload is at least ",
                 packet.size()));
    }
  }

  // Before version 3.11 the client waits for a TLS handshake for ever, also when it reconnects, and
  // holds up every call meanwhile.
  void WatchForHang(std::int64_t limit_ms) {
    watchdog.emplace(os::kSecondNs / 2, [this, limit_ms, seen = std::uint64_t{0},
                                         still_ms = std::int64_t{0}]() mutable {
      const std::uint64_t now = calls_begun;
      // Counted in rounds, as the time for which the process was stopped says nothing.
      still_ms = std::exchange(seen, now) == now && calls_under_way != 0 ? still_ms + 500 : 0;
      if (still_ms < limit_ms) return;
      handlers.give_up(Error(Cause::kSiteDown,
                             "a NATS server has accepted the connection, and "
                             "does not finish the TLS handshake"));
    });
  }
  template <typename Call>
  auto Watched(Call&& call) {
    struct UnderWay {
      std::atomic<int>& count;
      ~UnderWay() { --count; }
    } under_way{calls_under_way};
    ++calls_under_way;
    ++calls_begun;
    return call();
  }

  // Waits for the client's threads.
  ~Client() {
    Watched([&] {
      for (natsSubscription* subscription : subscriptions) natsSubscription_Destroy(subscription);
      natsConnection_Destroy(connection);
    });
    watchdog.reset();
    natsOptions_Destroy(options);
    nats_CloseAndWait(0);
  }

  Handlers handlers;
  std::string prefix;
  std::atomic<bool> reported_size = false;
  std::atomic<bool> denied = false;
  std::atomic<std::uint64_t> calls_begun = 0;
  std::atomic<int> calls_under_way = 0;
  std::optional<Repeater> watchdog;
  natsOptions* options = nullptr;
  natsConnection* connection = nullptr;
  std::vector<natsSubscription*> subscriptions;
};

Nats::Nats(const NatsSettings& settings, Handlers handlers) : client_(std::make_unique<Client>()) {
  Client& client = *client_;
  client.handlers = std::move(handlers);
  client.prefix = Concat("lockgraph.", EscapedName(settings.cluster), ".");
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
           natsOptions_SetName(options, ("lockgraph " + EscapedName(settings.host)).c_str()),
           // Otherwise each message waits a millisecond for company.
           natsOptions_SetSendAsap(options, true),
           natsOptions_SetNoEcho(options, true),
           natsOptions_SetTimeout(options, kConnectTimeoutMs),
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
  client.WatchForHang(kHandshakeTimeoutMs + kConnectTimeoutMs * std::ssize(urls));
  client.Watched([&] {
    CheckNats(natsConnection_Connect(&client.connection, options), "connect to " + shown,
              Cause::kSiteDown);
    client.Subscribe(client.SubjectOf(std::nullopt), Client::OnMessage);
    client.Subscribe(client.SubjectOf(settings.host), Client::OnMessage);
    client.Subscribe(client.RenewalSubjectOf(settings.host), Client::OnRenewal);
    // A server refuses a subscription only afterwards, and keeps the connection.
    natsConnection_FlushTimeout(client.connection, kConnectTimeoutMs);
    const char* text = nullptr;
    if (natsConnection_GetLastError(client.connection, &text) == NATS_NOT_PERMITTED)
      client.denied = true;
    Client::OnConnected(client.connection, &client);
  });
  CheckOpen();
}

Nats::~Nats() = default;

void Nats::Send(std::optional<std::string_view> host, std::string_view packet) {
  client_->Watched([&] { client_->Publish(client_->SubjectOf(host), packet); });
}

void Nats::SendRenewal(std::string_view host, std::string_view packet) {
  client_->Watched([&] { client_->Publish(client_->RenewalSubjectOf(host), packet); });
}

void Nats::CheckOpen() const {
  if (client_->denied) {
    Fail(Cause::kSiteDown, "the NATS server denies this agent a subject; it must be allowed to ",
         "publish and subscribe to ", client_->prefix, ">");
  }
  if (!client_->Watched([&] { return natsConnection_IsClosed(client_->connection); })) return;
  const char* text = nullptr;
  Fail(Cause::kSiteDown, "the NATS server has turned this agent away: ",
       natsStatus_GetText(natsConnection_GetLastError(client_->connection, &text)));
}

bool Nats::IsConnected() const {
  return client_->Watched([&] { return natsConnection_Status(client_->connection); }) ==
         NATS_CONN_STATUS_CONNECTED;
}

std::size_t Nats::MaxPacketBytes() const {
  return static_cast<std::size_t>(
      client_->Watched([&] { return natsConnection_GetMaxPayload(client_->connection); }));
}

void Nats::Close() {
  client_->Watched([&] { natsConnection_FlushTimeout(client_->connection, kCloseTimeoutMs); });
  client_.reset();
}

}  // namespace lockgraph::cli
