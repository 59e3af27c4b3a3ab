#include "space/errands.h"

#include "core/packing.h"
#include "space/hosts.h"
#include "space/sleeper.h"
#include "table/blob.h"
#include "table/txns.h"

namespace lockgraph::space {
namespace {

constexpr std::uint32_t kMaxErrands = 8192;
// The share of the table that they may take.
constexpr std::size_t kErrandBytesPerMb = std::size_t{64} * 1024;
constexpr std::int64_t kLeastReplyPatienceNs = 2 * os::kSecondNs;
constexpr std::int64_t kAcknowledgementPatienceNs = os::kSecondNs / 2;

bool TryPost(Session& session, HostId to, const wire::Letter& letter) {
  const table::Header& header = session.header();
  const table::Journal& outbox = header.cluster.outbox;
  if (!header.cluster.agent || outbox.count >= kMaxErrands ||
      outbox.total_bytes > header.max_mb * kErrandBytesPerMb) {
    return false;
  }
  Packer out;
  out.Put(std::int64_t{to}, static_cast<std::int64_t>(session.own().id), EncodeLetter(letter));
  const bool posted = table::IfRoom(session, [&] { AppendEntry(session, outbox, out.bytes()); });
  table::RingAgent(session);
  return posted;
}

// One question, put to several hosts.
class Inquiry {
 public:
  explicit Inquiry(Session& session) : session_(session) {}

  std::map<HostId, wire::Reply> Run(HostSet hosts, wire::Question question,
                                    std::int64_t patience_ns) {
    Sleeper sleeper(session_, patience_ns);
    UnderGraphLatch(session_, [&] {
      for (HostId host = 1; host < kMaxHosts; ++host) {
        if ((hosts >> host & 1U) != 0) Put(host, question);
      }
      sleeper.Listen();
    });
    for (bool first = true; !awaited_.empty(); first = false) {
      sleeper.Nap(kFrontTickNs);
      const Cause stop = sleeper.ReasonToStop();
      UnderGraphLatch(session_, [&] {
        TakeReplies();
        GiveUpOnSilent(stop != Cause::kNone || (!first && !HasAgent(session_)));
        sleeper.Listen();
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

  void Put(HostId host, wire::Question& question) {
    question.id = session_.header().cluster.outbox.last_id + 1;
    if (IsTrusted(session_, host) && TryPost(session_, host, question)) {
      awaited_[question.id] = {host, HostAt(session_, host).breaks};
    } else {
      NoteSilence(host);
    }
  }

  void TakeReplies() {
    const table::Journal& replies = session_.header().cluster.replies;
    for (const table::JournalEntry& entry : EntriesOf(session_, replies)) {
      const auto asked = awaited_.extract(entry.id);
      if (!asked) continue;
      replies_[asked.mapped().host] =
          std::get<wire::Reply>(wire::DecodeLetter(ReadBlob(session_, entry.bytes)));
      RemoveEntry(session_, replies, entry);
    }
  }

  void GiveUpOnSilent(bool on_all) {
    std::erase_if(awaited_, [&](const auto& entry) {
      const auto [host, breaks] = entry.second;
      if (!on_all && IsTrusted(session_, host) && HostAt(session_, host).breaks == breaks)
        return false;
      NoteSilence(host);
      return true;
    });
  }

  void NoteSilence(HostId host) {
    replies_[host] = {.cause = Cause::kSiteDown, .bytes = DescribeSilence(session_, host)};
  }

  Session& session_;
  std::map<std::int64_t, Awaited> awaited_;
  std::map<HostId, wire::Reply> replies_;
};

}  // namespace

void PostLetter(Session& session, HostId to, const wire::Letter& letter) {
  TryPost(session, to, letter);
}

std::map<HostId, wire::Reply> AskHosts(Session& session, HostSet hosts, wire::Question question) {
  const std::int64_t lease_ns = session.header().cluster.lease_ns;
  return Inquiry(session).Run(hosts, std::move(question),
                              std::max(lease_ns, kLeastReplyPatienceNs));
}

wire::Reply AskHost(Session& session, HostId host, const wire::Question& question) {
  wire::Reply reply = AskHosts(session, HostSet{1} << host, question).at(host);
  if (reply.cause != Cause::kNone) Fail(reply.cause, Printable(reply.bytes));
  return reply;
}

void AwaitHosts(Session& session) {
  const HostSet hosts = std::exchange(session.hosts_to_await, 0);
  try {
    if (hosts != 0) Inquiry(session).Run(hosts, {}, kAcknowledgementPatienceNs);
  } catch (...) {
    // The call has taken effect, and must not look as if it had failed.
  }
}

std::vector<Posted> TakeErrands(Session& session) {
  const table::Journal& outbox = session.header().cluster.outbox;
  std::vector<Posted> errands;
  for (const table::JournalEntry& entry : EntriesOf(session, outbox)) {
    const std::string packed = ReadBlob(session, entry.bytes);
    RemoveEntry(session, outbox, entry);
    std::int64_t to = 0;
    std::int64_t sender = 0;
    std::string letter;
    Unpacker(packed).Get(to, sender, letter);
    errands.push_back(
        {static_cast<HostId>(to), static_cast<TxnId>(sender), wire::DecodeLetter(letter)});
  }
  return errands;
}

void HandOverReply(Session& session, TxnId asker, const wire::Reply& reply) {
  const Txn* txn = table::FindTxn(session, asker);
  if (txn == nullptr || !txn->owner) return;
  const table::Journal& replies = session.header().cluster.replies;
  const auto append = [&](const wire::Reply& what) {
    return table::IfRoom(session, [&] {
      session.Set(replies.last_id, reply.id - 1);
      AppendEntry(session, replies, EncodeLetter(what));
    });
  };
  if (!append(reply)) append({reply.id, Cause::kLimit, 0, "the table has no room for the answer"});
  session.Ring(session[txn->owner]);
}

}  // namespace lockgraph::space
