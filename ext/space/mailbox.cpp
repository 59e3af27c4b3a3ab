#include "space/mailbox.h"

#include <algorithm>
#include <numeric>

#include "core/packing.h"
#include "os/failure_point.h"
#include "protocol/dining.h"
#include "space/cross_site.h"
#include "space/errands.h"
#include "space/forks.h"
#include "space/sites.h"
#include "table/blob.h"

namespace lockgraph::space {
namespace {

using protocol::Envelope;
using table::JournalEntry;

static_assert(protocol::kKindWords.size() <= table::kMessageKinds);

// The shares of the table that pending detector messages and recent messages may take.
constexpr std::size_t kPendingBytesPerMb = std::size_t{64} * 1024;
constexpr std::size_t kRecentBytesPerMb = std::size_t{8} * 1024;

struct Receiver {
  void (*receive)(Session&, const Envelope&);
  // The `body` of lock_messages. Raises `invalid` for malformed bytes.
  std::string (*describe)(Session&, const Envelope&);
};

Receiver ReceiverOf(protocol::Kind kind) {
  if (IsDetectorKind(kind)) return {ReceiveDetectorMessage, DescribeDetectorMessage};
  if (IsForkKind(kind)) return {ReceiveForkMessage, DescribeForkMessage};
  Fail(Cause::kInvalid, "nothing receives messages of kind ", Index(kind));
}

const table::Journal& PendingFor(Session& session, protocol::Kind kind) {
  const table::Mail& mail = session.header().mail;
  return IsDetectorKind(kind) ? mail.for_detectors : mail.for_others;
}

protocol::Kind StoredKind(Session& session, std::int64_t number) {
  if (static_cast<std::size_t>(number) >= protocol::kKindWords.size()) session.file().FailDamaged();
  return static_cast<protocol::Kind>(number);
}

Envelope OpenEntry(Session& session, const JournalEntry& entry) {
  const std::string packed = table::ReadBlob(session, entry.bytes);
  std::int64_t kind = 0;
  std::int64_t source = 0;
  std::int64_t target = 0;
  std::string bytes;
  Unpacker(packed).Get(kind, source, target, bytes);
  return {StoredKind(session, kind), static_cast<SiteId>(source), static_cast<SiteId>(target),
          std::move(bytes)};
}

MessageRow PendingRow(Session& session, std::int64_t id, const Envelope& envelope) {
  return {id,
          std::string(Word(envelope.kind)),
          std::string(SiteName(session, envelope.source)),
          std::string(SiteName(session, envelope.target)),
          ReceiverOf(envelope.kind).describe(session, envelope),
          "pending"};
}

// A detector's message is described at once, while everyone that it names is still there.
std::string BodyToKeep(Session& session, const Envelope& envelope) {
  return IsDetectorKind(envelope.kind) ? DescribeDetectorMessage(session, envelope)
                                       : envelope.bytes;
}

void KeepAsRecent(Session& session, std::int64_t id, const Envelope& address, std::string_view body,
                  std::string_view state) {
  Packer out;
  out.Put(id, static_cast<std::int64_t>(address.kind), SiteName(session, address.source),
          SiteName(session, address.target), body, state);
  const table::Header& header = session.header();
  TrimJournal(session, header.mail.recent, kRecentMessagesKept - 1,
              header.max_mb * kRecentBytesPerMb);
  table::IfRoom(session, [&] { AppendEntry(session, header.mail.recent, out.bytes()); });
}

void Store(Session& session, std::int64_t id, const Envelope& envelope) {
  const table::Header& header = session.header();
  const table::Journal& pending = PendingFor(session, envelope.kind);
  Packer out;
  out.Put(static_cast<std::int64_t>(envelope.kind), std::int64_t{envelope.source},
          std::int64_t{envelope.target}, envelope.bytes);
  const auto append = [&] {
    session.Set(pending.last_id, id - 1);
    AppendEntry(session, pending, out.bytes());
  };
  if (!IsDetectorKind(envelope.kind)) return append();
  if (IsUp(session, envelope.target)) {
    if (pending.count < kMaxPendingDetectorMessages &&
        pending.total_bytes + out.bytes().size() <= header.max_mb * kPendingBytesPerMb &&
        table::IfRoom(session, append)) {
      return;
    }
    header.searches.lost_some = true;
  }
  KeepAsRecent(session, id, envelope, BodyToKeep(session, envelope), "dropped");
}

bool MustStay(Session& session, const Envelope& envelope) {
  return !IsDetectorKind(envelope.kind) &&
         SiteAt(session, envelope.target).state == table::SiteState::kDown;
}

void DeliverEntry(Session& session, const JournalEntry& entry, const Envelope& envelope) {
  const bool arrives = IsUp(session, envelope.target);
  const std::int64_t id = entry.id;
  const std::string body = BodyToKeep(session, envelope);
  try {
    if (arrives) ReceiverOf(envelope.kind).receive(session, envelope);
  } catch (...) {
    // Left pending, one that can never be handled would fail every later call.
    session.Rollback();
    if (IsDetectorKind(envelope.kind))
      RemoveEntry(session, PendingFor(session, envelope.kind), entry);
    throw;
  }
  os::FailurePoint("mail.received");
  RemoveEntry(session, PendingFor(session, envelope.kind), entry);
  KeepAsRecent(session, id, envelope, body, arrives ? "delivered" : "dropped");
  if (IsDetectorKind(envelope.kind)) WindUpSearches(session);
}

// The message with this id, or else the oldest that can be delivered.
const JournalEntry* FindPending(Session& session, std::optional<std::int64_t> id) {
  const table::Mail& mail = session.header().mail;
  const JournalEntry* found = nullptr;
  for (const table::Journal* pending : {&mail.for_detectors, &mail.for_others}) {
    for (const JournalEntry& entry : EntriesOf(session, *pending)) {
      if (id ? entry.id != *id : MustStay(session, OpenEntry(session, entry))) continue;
      if (found == nullptr || entry.id < found->id) found = &entry;
      break;
    }
  }
  return found;
}

}  // namespace

std::int64_t Send(Session& session, Envelope address, const std::function<std::string()>& encode,
                  bool may_hold) {
  const table::Header& header = session.header();
  const std::int64_t id = ++header.mail.last_id;
  ++header.mail.sent.at(Index(address.kind));
  if (IsRemote(session, address.target)) {
    PostLetter(session, SiteAt(session, address.target).host,
               wire::Mail{address.kind, address.source, address.target, encode()});
    return 0;
  }
  if (IsUp(session, address.target) && !(may_hold && header.settings.manual_delivery)) {
    return id;
  }
  address.bytes = encode();
  Store(session, id, address);
  os::FailurePoint("mail.posted");
  return 0;
}

void Accept(Session& session, const Envelope& envelope) {
  ReceiverOf(envelope.kind).describe(session, envelope);
  ++session.header().searches.epoch;
  Store(session, ++session.header().mail.last_id, envelope);
  DeliverDue(session);
}

void DeliverDue(Session& session) {
  const table::Header& header = session.header();
  for (bool again = true; std::exchange(again, false);) {
    for (const table::Journal* pending : {&header.mail.for_detectors, &header.mail.for_others}) {
      for (const JournalEntry& entry : EntriesOf(session, *pending)) {
        if (header.settings.manual_delivery) return;
        const Envelope envelope = OpenEntry(session, entry);
        if (MustStay(session, envelope)) continue;
        DeliverEntry(session, entry, envelope);
        again = true;
      }
    }
  }
}

std::int64_t DeliverOne(Session& session, std::optional<std::int64_t> id) {
  if (const JournalEntry* entry = FindPending(session, id)) {
    const Envelope envelope = OpenEntry(session, *entry);
    if (MustStay(session, envelope)) {
      FailSiteNotUp(session, {envelope.target, SiteName(session, envelope.target)});
    }
    DeliverEntry(session, *entry, envelope);
  } else if (id) {
    Fail(Cause::kInvalid, "message ", *id, " is not pending; lock_messages lists those that are");
  }
  const table::Mail& mail = session.header().mail;
  return std::int64_t{mail.for_detectors.count} + mail.for_others.count;
}

void NoteDelivered(Session& session, std::int64_t id, const Envelope& address,
                   const std::string& body) {
  KeepAsRecent(session, id, address, body, "delivered");
}

std::vector<MessageRow> ReadMessages(Session& session) {
  const table::Mail& mail = session.header().mail;
  std::vector<MessageRow> rows;
  for (const JournalEntry& entry : EntriesOf(session, mail.recent)) {
    const std::string packed = table::ReadBlob(session, entry.bytes);
    MessageRow& row = rows.emplace_back();
    std::int64_t number = 0;
    Unpacker(packed).Get(row.id, number, row.source, row.target, row.body, row.state);
    const protocol::Kind kind = StoredKind(session, number);
    row.kind = Word(kind);
    if (IsForkKind(kind))
      row.body = DescribeForkMessage(session, {.kind = kind, .bytes = row.body});
  }
  for (const table::Journal* pending : {&mail.for_detectors, &mail.for_others}) {
    for (const JournalEntry& entry : EntriesOf(session, *pending)) {
      rows.push_back(PendingRow(session, entry.id, OpenEntry(session, entry)));
    }
  }
  std::ranges::sort(rows, {}, &MessageRow::id);
  return rows;
}

void AddMessageStats(Session& session, std::vector<std::pair<std::string, std::int64_t>>& stats) {
  const auto& sent = session.header().mail.sent;
  stats.emplace_back("messages", std::accumulate(sent.begin(), sent.end(), std::int64_t{0}));
  for (std::size_t kind = 0; kind < protocol::kKindWords.size(); ++kind) {
    stats.emplace_back(Concat("messages.", protocol::kKindWords.at(kind)), sent.at(kind));
  }
}

}  // namespace lockgraph::space
