#include "hosts/outbox.h"

#include "core/flat.h"
#include "hosts/hosts.h"
#include "lock/graph_latch.h"
#include "lock/sleeper.h"
#include "table/blob.h"
#include "table/txns.h"

namespace lockgraph::hosts {
namespace {

constexpr std::uint32_t kMaxOutboxLetters = 8192;
// The share of the table that they may take.
constexpr std::size_t kOutboxBytesPerMb = std::size_t{64} * 1024;
constexpr std::int64_t kLeastReplyTimeoutNs = 2 * os::kSecondNs;
constexpr std::int64_t kAcknowledgementTimeoutNs = os::kSecondNs / 2;

// With a `share` of 2, the letter may not fill more than half of the outbox.
bool TryPost(const GraphLatched& latched, HostId to, const wire::Letter& letter,
             std::uint32_t share = 1) {
  const table::Header& header = latched.header();
  const table::Journal& outbox = header.cluster.outbox;
  if (!header.cluster.agent || outbox.count >= kMaxOutboxLetters / share ||
      outbox.total_bytes > header.max_mb * kOutboxBytesPerMb / share) {
    return false;
  }
  const std::string packed =
      flat::PackFields(to, static_cast<std::int64_t>(latched.own().id), EncodeLetter(letter));
  const bool posted = table::IfRoom(latched, [&] { AppendEntry(latched, outbox, packed); });
  table::WakeAgent(latched);
  return posted;
}

bool MayAnswer(const GraphLatched& latched, HostId host) {
  return host == kThisHost ? HasAgent(latched) : HasLease(latched, host);
}

// One question, put to several hosts.
class Inquiry {
 public:
  explicit Inquiry(Session& session) : session_(session) {}

  std::map<HostId, wire::Reply> Run(HostSet hosts, wire::Question question,
                                    std::int64_t timeout_ns) {
    lock::Sleeper sleeper(session_, timeout_ns);
    UnderGraphLatch(session_, [&](const GraphLatched& latched) {
      for (HostId host = 0; host < kMaxHosts; ++host) {
        if ((hosts >> host & 1U) != 0) Put(latched, host, question);
      }
      sleeper.Listen(latched);
    });
    for (bool first = true; !awaited_.empty(); first = false) {
      sleeper.Nap(lock::kFrontTickNs);
      const Cause stop = sleeper.ReasonToStop();
      UnderGraphLatch(session_, [&](const GraphLatched& latched) {
        TakeReplies(latched);
        GiveUpOnSilent(latched, stop != Cause::kNone || (!first && !HasAgent(latched)));
        sleeper.Listen(latched);
      });
      if (stop == Cause::kInterrupted) Fail(stop, "while waiting for another host");
    }
    return std::move(replies_);
  }

 private:
  struct Awaited {
    HostId host;
    std::uint64_t breaks;
  };

  void Put(const GraphLatched& latched, HostId host, wire::Question& question) {
    question.id = latched.header().cluster.outbox.last_id + 1;
    if (MayAnswer(latched, host) && TryPost(latched, host, question)) {
      awaited_[question.id] = {host, HostAt(latched, host).breaks};
    } else {
      NoteSilence(latched, host);
    }
  }

  void TakeReplies(const GraphLatched& latched) {
    const table::Journal& replies = latched.header().cluster.replies;
    for (const table::JournalEntry& entry : EntriesOf(latched, replies)) {
      const auto asked = awaited_.extract(entry.id);
      if (!asked) continue;
      replies_[asked.mapped().host] =
          std::get<wire::Reply>(wire::DecodeLetter(ReadBlob(latched, entry.bytes)));
      RemoveEntry(latched, replies, entry);
    }
  }

  void GiveUpOnSilent(const GraphLatched& latched, bool on_all) {
    std::erase_if(awaited_, [&](const auto& entry) {
      const auto [host, breaks] = entry.second;
      if (!on_all && MayAnswer(latched, host) && HostAt(latched, host).breaks == breaks)
        return false;
      NoteSilence(latched, host);
      return true;
    });
  }

  void NoteSilence(const GraphLatched& latched, HostId host) {
    replies_[host] = {.cause = Cause::kSiteDown, .bytes = DescribeSilence(latched, host)};
  }

  Session& session_;
  std::map<std::int64_t, Awaited> awaited_;
  std::map<HostId, wire::Reply> replies_;
};

}  // namespace

void PostLetter(const GraphLatched& latched, HostId to, const wire::Letter& letter) {
  // The other half is for questions, which fail where they find no room.
  if (!TryPost(latched, to, letter, 2)) latched.header().cluster.sweep_due = true;
}

std::map<HostId, wire::Reply> AskHosts(Session& session, HostSet hosts, wire::Question question) {
  const std::int64_t lease_ns = session.header().cluster.lease_ns;
  return Inquiry(session).Run(hosts, std::move(question), std::max(lease_ns, kLeastReplyTimeoutNs));
}

wire::Reply AskHost(Session& session, HostId host, const wire::Question& question) {
  wire::Reply reply = AskHosts(session, HostSet{1} << host, question).at(host);
  if (reply.cause != Cause::kNone) Fail(reply.cause, Printable(reply.bytes));
  return reply;
}

void AwaitHosts(Session& session) {
  const HostSet hosts = std::exchange(session.hosts_to_await, 0) & ~(HostSet{1} << kThisHost);
  try {
    if (hosts != 0) Inquiry(session).Run(hosts, {}, kAcknowledgementTimeoutNs);
  } catch (...) {
    // The call has taken effect, and must not look as if it had failed.
  }
}

std::vector<Posted> TakeOutbox(const GraphLatched& latched) {
  const table::Journal& outbox = latched.header().cluster.outbox;
  std::vector<Posted> letters;
  for (const table::JournalEntry& entry : EntriesOf(latched, outbox)) {
    const std::string packed = ReadBlob(latched, entry.bytes);
    RemoveEntry(latched, outbox, entry);
    std::int64_t to = 0;
    std::int64_t sender = 0;
    std::string letter;
    flat::UnpackFields(packed, to, sender, letter);
    letters.push_back(
        {static_cast<HostId>(to), static_cast<TxnId>(sender), wire::DecodeLetter(letter)});
  }
  return letters;
}

void HandOverReply(const GraphLatched& latched, TxnId asker, const wire::Reply& reply) {
  const Txn* txn = table::FindTxn(latched, asker);
  if (txn == nullptr || !txn->owner) return;
  const table::Journal& replies = latched.header().cluster.replies;
  const auto append = [&](const wire::Reply& what) {
    return table::IfRoom(latched, [&] {
      latched.Set(replies.last_id, reply.id - 1);
      AppendEntry(latched, replies, EncodeLetter(what));
    });
  };
  if (!append(reply)) append({reply.id, Cause::kLimit, 0, "the table has no room for the answer"});
  latched.Wake(latched[txn->owner]);
}

}  // namespace lockgraph::hosts
