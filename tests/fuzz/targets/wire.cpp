// Plays another host to a real agent. Its packets and letters are sound ones with some fields
// changed, so most get past the decoder, and they name transactions and requests that exist.

#include <array>

#include "cluster/agent.h"
#include "core/flat.h"
#include "embedded.h"
#include "fuzz/fuzz.h"
#include "hosts/hosts.h"
#include "lock/graph_latch.h"
#include "lock/joined_session.h"
#include "lock/reaper.h"
#include "lock/sites.h"
#include "lock/space.h"
#include "os/futex.h"
#include "protocol/codec.h"
#include "remote/requests.h"
#include "space/open.h"
#include "space/site_admin.h"
#include "table/txns.h"
#include "twophase/prepared.h"
#include "twophase/prepared_store.h"

namespace lockgraph::fuzz {
namespace {

namespace wire = protocol::wire;
using protocol::Kind;

// Our numbers for the sites, and two of our transactions.
constexpr SiteId kSiteA = 1;
constexpr SiteId kSiteB = 2;
constexpr TxnId kFirst = 1001;
constexpr TxnId kSecond = 1002;
constexpr RequestId kIdLanes = 128;
constexpr std::int64_t kLeaseNs = protocol::kLongestLeaseNs;

std::shared_ptr<lock::Space> OpenSpace(const std::string& path) {
  sqlite3_close(cli::OpenWithExtension());
  return space::OpenSpace(path, [] { return false; });
}

// The agent is host a, with site A. Its transaction T holds 'x' there and wants 'y' at our site B.
class OtherHost {
 public:
  OtherHost() {
    db_.Text("SELECT lock_add_site('A'), lock_acquire('kept', 0, 'X', 'A')");
    while (!serving_) {
      agent_.Work();
      os::Sleep(agent_.tick_ns());
    }
  }

  void Play(Input& input) {
    Meet();
    while (!input.done()) {
      const std::uint64_t choice = input.Below(16);
      if (choice == 0) {
        agent_.OnPacket(Garble(EncodePacket(AnyPacket(input)), input));
      } else if (choice == 1) {
        AttemptOnSoundTable(db_, Concat("SELECT ", input.OneOf(kCalls)));
        agent_.Work();
      } else {
        channel_->Send(Garble(EncodeLetter(AnyLetter(input)), input));
      }
      Exchange();
    }
    Expect(db_.Text(R"(SELECT group_concat(txn = lock_self()) FROM lock_table
                       WHERE site = 'A' AND name = 'kept' AND state <> 'waiting')") == "1",
           "a local hold was taken away or shared");
    Forget();
  }

 private:
  static constexpr std::array kCalls = {"lock_request('T', 'z', 'X', 'A')",
                                        "lock_restart('T')",
                                        "lock_withdraw('T', 'x', NULL, 'A')",
                                        "lock_status()",
                                        "lock_kill('U@b')",
                                        "dining_request('p')",
                                        "dining_release('p')"};

  void Hear(std::string_view bytes) {
    const wire::Packet packet = wire::DecodePacket(bytes);
    if (const auto* hello = std::get_if<wire::Hello>(&packet)) {
      serving_ = !hello->joining;
      their_stamp_ = hello->stamp;
    } else if (const auto* frame = std::get_if<wire::Frame>(&packet); frame && channel_) {
      heard_.push_back(*frame);
    }
  }

  void Exchange() {
    for (bool spoke = true; std::exchange(spoke, false);) {
      for (const wire::Frame& frame : std::exchange(heard_, {})) {
        try {
          channel_->Accept(frame, os::BootNs());
        } catch (const Error&) {
          // The agent has believed a garbled frame, and echoes what we never sent.
        }
        while (const auto letter = channel_->TakeLetter()) wire::DecodeLetter(*letter);
      }
      while (auto frame = channel_->NextFrame(os::BootNs(), protocol::kMaxFrameBytes, true)) {
        frame->host = std::string("b");
        last_frame_ = *frame;
        agent_.OnPacket(wire::EncodePacket(*frame));
        spoke = true;
      }
    }
  }

  [[nodiscard]] wire::Hello Greeting() const {
    return {"b", 1, run_, 1, false, static_cast<std::uint8_t>(their_stamp_ + 1), {"B"}};
  }
  static wire::SiteList Sites() {
    return {{{kLocalSite, "b", "local", true}, {kSiteA, "a", "A", true}, {kSiteB, "b", "B", true}}};
  }

  void Meet() {
    ++run_;
    agent_.OnPacket(EncodePacket(Greeting()));
    channel_.emplace(run_, kLeaseNs);
    channel_->Send(EncodeLetter(Sites()));
    Exchange();
    RemoveFailoverSites();
    db_.Text("SELECT lock_begin('T'), lock_request('T', 'x', 'X', 'A'), dining_seat('p', 'A')");
    const SiteRef site = lock::FindSite(local_, "B");
    UnderGraphLatch(local_, [&](const GraphLatched& latched) {
      const table::Txn& txn = *table::FindTxn(latched, "T");
      txn_ = txn.id;
      request_ = remote::AskElsewhere(latched, txn, {"y", site}, table::Reach::kQueue).id;
    });
    agent_.Work();
    Exchange();
  }

  // An earlier input may have announced some, even in the place of B, and only an operator ends
  // them.
  void RemoveFailoverSites() {
    for (const table::Site& site : local_.header().sites) {
      if (!lock::IsNamedSite(site) || !site.fails_over) continue;
      space::RemoveSite(local_, std::string(site.name.view()), space::Removal::kOnRequest);
      channel_->Send(EncodeLetter(Sites()));
      Exchange();
    }
  }

  // As if every lease had run out and an operator had cleared up.
  void Forget() {
    for (const table::Host& host : local_.header().cluster.hosts) {
      host.keep_until_ns = host.lease_until_ns = 0;
    }
    lock::ReapAll(local_);
    std::vector<TxnId> in_doubt;
    UnderGraphLatch(local_, [&](const GraphLatched& latched) {
      for (const table::Txn& txn : table::NamedTxnsOf(latched, nullptr)) in_doubt.push_back(txn.id);
    });
    for (const TxnId id : in_doubt)
      twophase::ResolvePrepared(local_, id, "U", twophase::Resolution::kRollback);
    db_.Text("SELECT lock_rollback('T'), dining_leave('p')");
    Expect(db_.Text("SELECT group_concat(name) FROM lock_table") == "kept", "a lock was left");
    Expect(!hosts::IsTied(local_), "a proxy or a mirror was left");
  }

  std::string Garble(const std::string& bytes, Input& input) const {
    const std::uint64_t changes = input.Below(8);
    if (changes == 7) return bytes.substr(0, input.Below(bytes.size())).append(input.Bytes(4));
    const auto numbers = std::to_array<std::uint64_t>(
        {kFirst, kSecond, txn_, request_, local_.own().id, 255, 65535, UINT32_MAX, INT64_MAX,
         std::uint64_t{INT64_MAX} + 1, UINT64_MAX});
    const auto texts = std::to_array<std::string>(
        {"", "a", "b", "A", "B", "local", "local@b", "x", "kept", "T", std::string(2000, '\x80')});
    std::vector<std::variant<std::uint64_t, std::string>> items;
    for (flat::ItemReader in(bytes, flat::Source::kMessage); !in.done();) {
      in.NextIsText() ? items.emplace_back(std::string(in.Text()))
                      : items.emplace_back(in.Number());
    }
    for (std::uint64_t change = 0; change < changes / 2; ++change) {
      auto& item = items[input.Below(items.size())];
      if (std::holds_alternative<std::string>(item)) {
        item = input.OneOf(texts);
      } else {
        item = input.Below(2) == 0 ? input.Below(16) : input.OneOf(numbers);
      }
    }
    flat::ItemWriter out;
    for (const auto& item : items) {
      item.index() == 0 ? out.Number(std::get<0>(item)) : out.Text(std::get<1>(item));
    }
    return out.bytes();
  }

  wire::Packet AnyPacket(Input& input) const {
    return input.OneOf(
        std::to_array<wire::Packet>({last_frame_, Greeting(), wire::Objection{1, "no"}}));
  }

  wire::Mail AnyMail(Input& input) const {
    // Waits are numbered in order, so this may be one that we have begun since T's.
    const RequestId next = request_ + kIdLanes * (1 + input.Below(3));
    const protocol::Path path = {{{kFirst, txn_, next, 1, kSiteA, true}, {1}, false, 1, "x"},
                                 {{txn_, kFirst, 5, 6, kSiteB, true}, {2}, false, 1, "y"}};
    const protocol::RoundId round = {input.Below(4), input.Below(2) == 0 ? kSiteA : kSiteB};
    const protocol::Retry retry = {round, Method::kEdgeChasing, kFirst};
    const protocol::Trail trail = {round, {path[1]}, kSiteB};
    const Queue queue = {kSiteB, "y", {{6, kFirst, kFirst}}, {{5, txn_, txn_}}};
    const auto from_b = [](Kind kind, auto body) {
      return protocol::Message{kind, kSiteB, kSiteA, body};
    };
    const protocol::Envelope envelope = Encode(input.OneOf(std::array{
        from_b(Kind::kPoll, protocol::Poll{round}),
        from_b(Kind::kReport, protocol::Report{round, {queue}}), from_b(Kind::kPath, trail),
        from_b(Kind::kProbe, trail), from_b(Kind::kRetry, retry),
        from_b(Kind::kConfirm, protocol::Suspect{path, {kSiteB}, false, true, retry}),
        from_b(Kind::kAbort, protocol::Suspect{path, {}, false, false, retry}),
        from_b(Kind::kPass, protocol::Suspect{path, {}, true, false, retry})}));
    return {envelope.kind, kSiteB, kSiteA, Garble(envelope.bytes, input), {{kFirst, "U@b"}}};
  }

  wire::Letter AnyLetter(Input& input) const {
    const std::array<wire::Identity, 2> ours = {{{kFirst, "U", {1}}, {kSecond, "V", {2}}}};
    const std::uint64_t choice = input.Below(16);
    if (choice >= 12) return AnyMail(input);
    if (choice >= 8) {
      const wire::Identity& txn = input.OneOf(ours);
      return wire::Ask{input.Below(8),
                       txn,
                       txn,
                       "A",
                       input.OneOf(std::array{"x", "z", "kept"}),
                       input.OneOf(std::array{Mode::kX, Mode::kS})};
    }
    return input.OneOf(std::to_array<wire::Letter>(
        {Sites(), wire::AskResult{request_, 7}, wire::Drop{input.Below(8)},
         wire::Regroup{kFirst, ours[1]}, wire::Regroup{kSecond, ours[0]},
         wire::AbortNotice{txn_, Cause::kWounded, "why", {request_}}, wire::Keeping{txn_},
         wire::Fate{kFirst, true}, wire::Search{static_cast<Method>(input.Below(3))},
         wire::Question{1, static_cast<wire::Topic>(input.Below(12)), kFirst, 1, "A", "x"},
         wire::Reclaim{"A", 1, 1}, wire::Reply{1},
         wire::EdgeReport{"q", "p", "B", true, 1, 1, 0, false, 1, 1, 1}}));
  }

  host::ScratchDatabase database_;
  host::Connection db_{database_.path()};
  lock::JoinedSession local_{OpenSpace(database_.path()), [] { return false; }};
  lock::JoinedSession served_{local_.space, [] { return false; }};
  cluster::Agent agent_{served_,
                        "a",
                        kLeaseNs,
                        {[this](auto /*host*/, std::string_view packet) { Hear(packet); },
                         [] { return protocol::kMaxFrameBytes; },
                         [](std::string_view event) {
                           // The rest are errors that it has survived, at the cost of every lease.
                           Expect(event.starts_with("host ") || event.starts_with("serving") ||
                                      event.starts_with("refused") || event.starts_with("dropped"),
                                  event);
                         }}};
  bool serving_ = false;
  std::uint8_t their_stamp_ = 0;
  std::uint64_t run_ = std::uint64_t{1} << 40;
  std::optional<protocol::Channel> channel_;
  std::vector<wire::Frame> heard_;
  wire::Frame last_frame_;
  TxnId txn_ = 0;
  RequestId request_ = 0;
};

bool PlayOtherHost(Input input) {
  static OtherHost other;
  other.Play(input);
  return true;
}

const Target kWire("wire", PlayOtherHost);

}  // namespace
}  // namespace lockgraph::fuzz
