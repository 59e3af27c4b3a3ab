#include "bridge/broker.h"

#include <mosquitto.h>

#include <algorithm>
#include <csignal>
#include <memory>
#include <system_error>
#include <utility>

#include "core/text.h"
#include "os/clock.h"

namespace lockgraph::bridge {
namespace {

using std::chrono::milliseconds;

constexpr int kKeepAliveSeconds = 10;
constexpr int kLoopMs = 100;
constexpr milliseconds kFirstRetry{50};
constexpr milliseconds kLongestRetry{2000};
// Past this the thread stops reading until the bridge has caught up.
constexpr std::size_t kMaxQueuedBytes = std::size_t{16} << 20;
constexpr std::size_t kFiltersInOneRequest = 100;
constexpr int kSubscriptionRefused = 0x80;

std::size_t BytesOf(const Event& event) {
  return sizeof event + event.message.topic.size() + event.message.payload.size();
}

std::string Explain(int status) {
  if (status == MOSQ_ERR_ERRNO) return std::generic_category().message(errno);
  return status == MOSQ_ERR_KEEPALIVE ? "it does not answer" : mosquitto_strerror(status);
}

const char* OrNull(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

}  // namespace

Broker::Broker(BrokerSettings settings, BrokerAddress address, std::string client_id, Message will,
               std::function<void()> wake, Log log)
    : settings_(std::move(settings)),
      address_(std::move(address)),
      client_id_(std::move(client_id)),
      will_(std::move(will)),
      wake_(std::move(wake)),
      log_(std::move(log)) {
  mosquitto_lib_init();
  std::signal(SIGPIPE, SIG_IGN);
  // With no SA_RESTART, so that it ends a connect() to a host that does not answer.
  struct sigaction interruption {};
  interruption.sa_handler = [](int) {};
  sigaction(SIGURG, &interruption, nullptr);
  thread_ = std::thread([this] { Run(); });
}

Broker::~Broker() {
  std::unique_lock guard(mutex_);
  stop_by_ns_ = os::DeadlineAfter(os::kSecondNs);
  if (client_ != nullptr) mosquitto_disconnect(client_);
  changed_.notify_all();
  while (!changed_.wait_for(guard, milliseconds(kLoopMs), [&] { return ended_; })) {
    pthread_kill(thread_.native_handle(), SIGURG);
  }
  guard.unlock();
  thread_.join();
  mosquitto_lib_cleanup();
}

void Broker::Run() {
  const std::string where = Concat(Printable(address_.host), " port ", address_.port);
  std::string last_reason;
  for (milliseconds pause = kFirstRetry; stop_by_ns_ == 0;
       pause = std::min(2 * pause, kLongestRetry)) {
    const std::int64_t began_ns = os::MonotonicNs();
    const std::string reason = ConnectAndListen();
    if (stop_by_ns_ != 0) break;
    if (std::exchange(connected_, false)) {
      Push({Event::Kind::kLost});
      log_(Concat("lost the broker: ", reason));
      last_reason.clear();
      // One that lets us in only to turn us out is not tried ever faster.
      if (os::MonotonicNs() - began_ns > os::kSecondNs) pause = kFirstRetry;
    } else if (reason != std::exchange(last_reason, reason)) {
      log_(Concat("cannot connect to ", where, ", and will keep trying: ", reason));
    }
    std::unique_lock guard(mutex_);
    changed_.wait_for(guard, pause, [&] { return stop_by_ns_ != 0; });
  }
  const std::lock_guard guard(mutex_);
  ended_ = true;
  changed_.notify_all();
}

int Broker::Configure(mosquitto* client) {
  mosquitto_threaded_set(client, true);
  mosquitto_int_option(client, MOSQ_OPT_TCP_NODELAY, 1);
  int status =
      mosquitto_will_set(client, will_.topic.c_str(), static_cast<int>(will_.payload.size()),
                         will_.payload.data(), 0, will_.retained);
  if (status == MOSQ_ERR_SUCCESS && address_.user) {
    status = mosquitto_username_pw_set(client, address_.user->c_str(),
                                       address_.password ? address_.password->c_str() : nullptr);
  }
  if (status != MOSQ_ERR_SUCCESS || !address_.tls) return status;
  if (settings_.tls_ca.empty()) status = mosquitto_int_option(client, MOSQ_OPT_TLS_USE_OS_CERTS, 1);
  if (status != MOSQ_ERR_SUCCESS || (settings_.tls_ca.empty() && settings_.tls_cert.empty())) {
    return status;
  }
  // The library wants a file or a folder of authorities, even beside the system's.
  return mosquitto_tls_set(client, OrNull(settings_.tls_ca),
                           settings_.tls_ca.empty() ? "/etc/ssl/certs" : nullptr,
                           OrNull(settings_.tls_cert), OrNull(settings_.tls_key),
                           [](char*, int, int, void*) { return 0; });
}

void Broker::SetCallbacks(mosquitto* client) {
  mosquitto_connect_callback_set(client, [](mosquitto* accepted, void* context, int code) {
    Broker& self = *static_cast<Broker*>(context);
    if (code != 0) {
      self.complaint_ = mosquitto_connack_string(code);
      return;
    }
    self.connected_ = true;
    self.log_(Concat("connected to ", Printable(self.address_.host), " port ", self.address_.port));
    {
      const std::lock_guard guard(self.mutex_);
      self.client_ = accepted;
      ++self.connections_;
    }
    self.Push({Event::Kind::kConnected});
  });
  mosquitto_message_callback_set(
      client, [](mosquitto*, void* context, const mosquitto_message* got) {
        const auto size = std::min(static_cast<std::size_t>(got->payloadlen), kMaxPayloadBytes + 1);
        std::string payload(size == 0 ? "" : static_cast<const char*>(got->payload), size);
        static_cast<Broker*>(context)->Push(
            {Event::Kind::kMessage, {got->topic, std::move(payload), got->retain}});
      });
  mosquitto_subscribe_callback_set(
      client, [](mosquitto*, void* context, int /*id*/, int count, const int* granted) {
        if (const auto refused = std::count(granted, granted + count, kSubscriptionRefused)) {
          static_cast<Broker*>(context)->log_(
              Concat("the broker refused ", refused, " subscriptions; see to this user's rights"));
        }
      });
  // Only here does it say what was wrong with a certificate.
  mosquitto_log_callback_set(client, [](mosquitto*, void* context, int level, const char* text) {
    Broker& self = *static_cast<Broker*>(context);
    if (level == MOSQ_LOG_ERR && self.complaint_.empty()) self.complaint_ = Printable(text);
  });
}

std::string Broker::ConnectAndListen() {
  const std::unique_ptr<mosquitto, void (*)(mosquitto*)> client(
      mosquitto_new(client_id_.c_str(), true, this), mosquitto_destroy);
  if (!client) return Explain(MOSQ_ERR_ERRNO);
  complaint_.clear();
  SetCallbacks(client.get());
  int status = Configure(client.get());
  if (status == MOSQ_ERR_SUCCESS) {
    status =
        mosquitto_connect(client.get(), address_.host.c_str(), address_.port, kKeepAliveSeconds);
  }
  const std::int64_t answer_by_ns = os::DeadlineAfter(kKeepAliveSeconds * os::kSecondNs);
  while (status == MOSQ_ERR_SUCCESS &&
         (stop_by_ns_ == 0 || (connected_ && os::MonotonicNs() < stop_by_ns_))) {
    status = mosquitto_loop(client.get(), kLoopMs, 1);
    if (!connected_ && os::MonotonicNs() > answer_by_ns) status = MOSQ_ERR_KEEPALIVE;
  }
  std::string reason = complaint_.empty() ? Explain(status) : complaint_;
  const std::lock_guard guard(mutex_);
  client_ = nullptr;
  return reason;
}

void Broker::Push(Event event) {
  {
    std::unique_lock guard(mutex_);
    changed_.wait(guard, [&] { return queued_bytes_ < kMaxQueuedBytes || stop_by_ns_ != 0; });
    queued_bytes_ += BytesOf(event);
    events_.push_back(std::move(event));
  }
  wake_();
}

std::vector<Event> Broker::TakeEvents(std::size_t most) {
  std::vector<Event> events;
  const std::lock_guard guard(mutex_);
  if (queued_bytes_ >= kMaxQueuedBytes) changed_.notify_all();
  for (; !events_.empty() && events.size() < most; events_.pop_front()) {
    queued_bytes_ -= BytesOf(events_.front());
    if (events_.front().kind == Event::Kind::kConnected) ++taken_;
    events.push_back(std::move(events_.front()));
  }
  return events;
}

void Broker::Subscribe(std::span<const std::string> filters) {
  const std::lock_guard guard(mutex_);
  while (IsCurrent() && !filters.empty()) {
    std::vector<char*> some;
    for (; !filters.empty() && some.size() < kFiltersInOneRequest; filters = filters.subspan(1)) {
      some.push_back(const_cast<char*>(filters.front().c_str()));
    }
    mosquitto_subscribe_multiple(client_, nullptr, static_cast<int>(some.size()), some.data(), 0, 0,
                                 nullptr);
  }
}

void Broker::Publish(const Messages& messages) {
  const std::lock_guard guard(mutex_);
  if (!IsCurrent()) return;
  for (const Message& message : messages) {
    mosquitto_publish(client_, nullptr, message.topic.c_str(),
                      static_cast<int>(message.payload.size()), message.payload.data(), 0,
                      message.retained);
  }
}

}  // namespace lockgraph::bridge
