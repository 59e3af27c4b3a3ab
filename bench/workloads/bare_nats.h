#pragma once

#include <nats/nats.h>

#include <atomic>
#include <functional>

#include "harness/failure.h"
#include "harness/shared.h"
#include "harness/timing.h"
#include "workloads/hosts.h"

namespace lockgraph::bench {

// The median of what `once` returns in that time, from nanoseconds to microseconds.
inline double MedianUs(double seconds, const std::function<std::int64_t()>& once) {
  Histogram times;
  const std::int64_t start = NowNs();
  do {
    times.Add(once());
  } while (SecondsSince(start) < seconds);
  return times.Microseconds(0.5);
}

template <typename Body>
std::int64_t TimeNs(Body&& body) {
  const std::int64_t start = NowNs();
  body();
  return NowNs() - start;
}

// A server on loopback, and the plain request and reply that everything is compared with. The
// client starts threads and does not survive a fork, so it is used only in children that then end.
class BareNats {
 public:
  explicit BareNats(const ScratchFolder& folder) : server_(folder) {
    const Shared<std::atomic<bool>> listening;
    responder_.emplace([&] { Respond(*listening); });
    Await("the responder", [&] { return responder_->Finished() || *listening; });
  }

  [[nodiscard]] const std::string& url() const { return server_.url(); }

  [[nodiscard]] double RoundTripUs(double seconds) const {
    const Shared<double> result;
    Child([&] {
      natsConnection* connection = Connect();
      // About the size of a request for a lock.
      const std::string payload(128, 'x');
      *result = MedianUs(seconds, [&] {
        natsMsg* reply = nullptr;
        const std::int64_t ns = TimeNs([&] {
          Check(natsConnection_RequestString(&reply, connection, "bare", payload.c_str(), 60'000));
        });
        natsMsg_Destroy(reply);
        return ns;
      });
    }).Join();
    return *result;
  }

 private:
  static void Check(natsStatus status) {
    if (status != NATS_OK) GiveUp("NATS: ", natsStatus_GetText(status));
  }

  [[nodiscard]] natsConnection* Connect() const {
    natsOptions* options = nullptr;
    natsConnection* connection = nullptr;
    Check(natsOptions_Create(&options));
    Check(natsOptions_SetURL(options, url().c_str()));
    Check(natsOptions_SetSendAsap(options, true));
    Check(natsConnection_Connect(&connection, options));
    natsOptions_Destroy(options);
    return connection;
  }

  [[noreturn]] void Respond(std::atomic<bool>& listening) const {
    const auto echo = [](natsConnection* connection, natsSubscription*, natsMsg* request, void*) {
      natsConnection_Publish(connection, natsMsg_GetReply(request), natsMsg_GetData(request),
                             natsMsg_GetDataLength(request));
      natsMsg_Destroy(request);
    };
    natsConnection* connection = Connect();
    natsSubscription* subscription = nullptr;
    Check(natsConnection_Subscribe(&subscription, connection, "bare", echo, nullptr));
    Check(natsConnection_Flush(connection));
    listening = true;
    for (;;) Sleep(60);
  }

  NatsServer server_;
  std::optional<Child> responder_;
};

}  // namespace lockgraph::bench
