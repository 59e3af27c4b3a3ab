#include "messaging/mailbox.h"

#include <algorithm>
#include <numeric>

#include "core/flat.h"
#include "hosts/hosts.h"
#include "hosts/outbox.h"
#include "lock/sites.h"
#include "messaging/receivers.h"
#include "os/failure_point.h"
#include "protocol/dining.h"
#include "table/blob.h"

namespace lockgraph::messaging {
namespace {

using protocol::Envelope;
using table::JournalEntry;

static_assert(protocol::kKindWords.size() <= table::kMessageKinds);

// The shares of the table that pending detector messages and recent messages may take.
constexpr std::size_t kPendingBytesPerMb = std::size_t{64} * 1024;
constexpr std::size_t kRecentBytesPerMb = std::size_t{8} * 1024;

const table::Journal& PendingFor(const GraphLatched& latched, protocol::Kind kind) {
  const table::Mailboxes& mail = latched.header().mail;
  return IsDetectorKind(kind) ? mail.for_detectors : mail.for_others;
}

protocol::Kind StoredKind(const GraphLatched& latched, std::int64_t number) {
  if (static_cast<std::size_t>(number) >= protocol::kKindWords.size()) latched.file().FailDamaged();
  return static_cast<protocol::Kind>(number);
}

Envelope OpenEntry(const GraphLatched& latched, const JournalEntry& entry) {
  const std::string packed = table::ReadBlob(latched, entry.bytes);
  std::int64_t kind = 0;
  std::int64_t source = 0;
  std::int64_t target = 0;
  std::string bytes;
  flat::UnpackFields(packed, kind, source, target, bytes);
  return {StoredKind(latched, kind), static_cast<SiteId>(source), static_cast<SiteId>(target),
          std::move(bytes)};
}

MessageRow PendingRow(const GraphLatched& latched, std::int64_t id, const Envelope& envelope) {
  return {id,
          std::string(Word(envelope.kind)),
          std::string(SiteName(latched, envelope.source)),
          std::string(SiteName(latched, envelope.target)),
          ReceiverOf(envelope.kind).describe(latched, envelope),
          "pending"};
}

// A detector's message is described at once, while everyone that it names is still there.
std::string BodyToKeep(const GraphLatched& latched, const Envelope& envelope) {
  return IsDetectorKind(envelope.kind) ? ReceiverOf(envelope.kind).describe(latched, envelope)
                                       : envelope.bytes;
}

void KeepAsRecent(const GraphLatched& latched, std::int64_t id, const Envelope& address,
                  std::string_view body, std::string_view state) {
  const std::string packed = flat::PackFields(id, static_cast<std::int64_t>(address.kind),
                                              SiteName(latched, address.source),
                                              SiteName(latched, address.target), body, state);
  const table::Header& header = latched.header();
  TrimJournal(latched, header.mail.recent, kRecentMessagesKept - 1,
              header.max_mb * kRecentBytesPerMb);
  table::IfRoom(latched, [&] { AppendEntry(latched, header.mail.recent, packed); });
}

void Store(const GraphLatched& latched, std::int64_t id, const Envelope& envelope) {
  const table::Header& header = latched.header();
  const table::Journal& pending = PendingFor(latched, envelope.kind);
  const std::string packed = flat::PackFields(static_cast<std::int64_t>(envelope.kind),
                                              envelope.source, envelope.target, envelope.bytes);
  const auto append = [&] {
    latched.Set(pending.last_id, id - 1);
    AppendEntry(latched, pending, packed);
  };
  if (!IsDetectorKind(envelope.kind)) return append();
  if (IsUp(latched, envelope.target)) {
    if (pending.count < kMaxPendingDetectorMessages &&
        pending.total_bytes + packed.size() <= header.max_mb * kPendingBytesPerMb &&
        table::IfRoom(latched, append)) {
      return;
    }
    header.searches.lost_some = true;
  }
  KeepAsRecent(latched, id, envelope, BodyToKeep(latched, envelope), "dropped");
}

bool MustStay(const GraphLatched& latched, const Envelope& envelope) {
  return !IsDetectorKind(envelope.kind) &&
         SiteAt(latched, envelope.target).state == table::SiteState::kDown;
}

void DeliverEntry(const GraphLatched& latched, const JournalEntry& entry,
                  const Envelope& envelope) {
  const bool arrives = IsUp(latched, envelope.target);
  const std::int64_t id = entry.id;
  const std::string body = BodyToKeep(latched, envelope);
  try {
    if (arrives) ReceiverOf(envelope.kind).receive(latched, envelope);
  } catch (...) {
    // Left pending, one that can never be handled would fail every later call.
    latched.Rollback();
    if (IsDetectorKind(envelope.kind))
      RemoveEntry(latched, PendingFor(latched, envelope.kind), entry);
    throw;
  }
  os::FailurePoint("mail.received");
  RemoveEntry(latched, PendingFor(latched, envelope.kind), entry);
  KeepAsRecent(latched, id, envelope, body, arrives ? "delivered" : "dropped");
  if (const auto after = ReceiverOf(envelope.kind).after_delivery) after(latched);
}

// The message with this id, or else the oldest that can be delivered.
const JournalEntry* FindPending(const GraphLatched& latched, std::optional<std::int64_t> id) {
  const table::Mailboxes& mail = latched.header().mail;
  const JournalEntry* found = nullptr;
  for (const table::Journal* pending : {&mail.for_detectors, &mail.for_others}) {
    for (const JournalEntry& entry : EntriesOf(latched, *pending)) {
      if (id ? entry.id != *id : MustStay(latched, OpenEntry(latched, entry))) continue;
      if (found == nullptr || entry.id < found->id) found = &entry;
      break;
    }
  }
  return found;
}

}  // namespace

std::int64_t Send(const GraphLatched& latched, Envelope address,
                  const std::function<std::string()>& encode, bool may_hold) {
  const table::Header& header = latched.header();
  const std::int64_t id = ++header.mail.last_id;
  ++header.mail.sent.at(Index(address.kind));
  if (hosts::IsRemote(latched, address.target)) {
    hosts::PostLetter(latched, SiteAt(latched, address.target).host,
                      wire::Mail{address.kind, address.source, address.target, encode()});
    return 0;
  }
  if (IsUp(latched, address.target) && !(may_hold && header.settings.manual_delivery)) {
    return id;
  }
  address.bytes = encode();
  Store(latched, id, address);
  os::FailurePoint("mail.posted");
  return 0;
}

void Accept(const GraphLatched& latched, const Envelope& envelope) {
  const table::Header& header = latched.header();
  const std::int64_t id = ++header.mail.last_id;
  ++header.searches.epoch;
  // A detector's is not stored on the way, as a report may be larger than the mailbox.
  if (IsDetectorKind(envelope.kind) && !header.settings.manual_delivery &&
      IsUp(latched, envelope.target)) {
    KeepAsRecent(latched, id, envelope, BodyToKeep(latched, envelope), "delivered");
    const Receiver receiver = ReceiverOf(envelope.kind);
    receiver.receive(latched, envelope);
    receiver.after_delivery(latched);
  } else {
    Store(latched, id, envelope);
  }
  DeliverDue(latched);
}

void DeliverDue(const GraphLatched& latched) {
  const table::Header& header = latched.header();
  for (bool again = true; std::exchange(again, false);) {
    for (const table::Journal* pending : {&header.mail.for_detectors, &header.mail.for_others}) {
      for (const JournalEntry& entry : EntriesOf(latched, *pending)) {
        if (header.settings.manual_delivery) return;
        const Envelope envelope = OpenEntry(latched, entry);
        if (MustStay(latched, envelope)) continue;
        DeliverEntry(latched, entry, envelope);
        again = true;
      }
    }
  }
}

std::int64_t DeliverOne(const GraphLatched& latched, std::optional<std::int64_t> id) {
  if (const JournalEntry* entry = FindPending(latched, id)) {
    const Envelope envelope = OpenEntry(latched, *entry);
    if (MustStay(latched, envelope)) {
      FailSiteNotUp(latched, {envelope.target, SiteName(latched, envelope.target)});
    }
    DeliverEntry(latched, *entry, envelope);
  } else if (id) {
    Fail(Cause::kInvalid, "message ", *id, " is not pending; lock_messages lists those that are");
  }
  const table::Mailboxes& mail = latched.header().mail;
  return std::int64_t{mail.for_detectors.count} + mail.for_others.count;
}

void NoteDelivered(const GraphLatched& latched, std::int64_t id, const Envelope& address,
                   const std::string& body) {
  KeepAsRecent(latched, id, address, body, "delivered");
}

std::vector<MessageRow> ReadMessages(const GraphLatched& latched) {
  const table::Mailboxes& mail = latched.header().mail;
  std::vector<MessageRow> rows;
  for (const JournalEntry& entry : EntriesOf(latched, mail.recent)) {
    const std::string packed = table::ReadBlob(latched, entry.bytes);
    MessageRow& row = rows.emplace_back();
    std::int64_t number = 0;
    flat::UnpackFields(packed, row.id, number, row.source, row.target, row.body, row.state);
    const protocol::Kind kind = StoredKind(latched, number);
    row.kind = Word(kind);
    if (IsForkKind(kind))
      row.body = ReceiverOf(kind).describe(latched, {.kind = kind, .bytes = row.body});
  }
  for (const table::Journal* pending : {&mail.for_detectors, &mail.for_others}) {
    for (const JournalEntry& entry : EntriesOf(latched, *pending)) {
      rows.push_back(PendingRow(latched, entry.id, OpenEntry(latched, entry)));
    }
  }
  std::ranges::sort(rows, {}, &MessageRow::id);
  return rows;
}

void AddMessageStats(const GraphLatched& latched,
                     std::vector<std::pair<std::string, std::int64_t>>& stats) {
  const auto& sent = latched.header().mail.sent;
  stats.emplace_back("messages", std::accumulate(sent.begin(), sent.end(), std::int64_t{0}));
  for (std::size_t kind = 0; kind < protocol::kKindWords.size(); ++kind) {
    stats.emplace_back(Concat("messages.", protocol::kKindWords.at(kind)), sent.at(kind));
  }
}

}  // namespace lockgraph::messaging
