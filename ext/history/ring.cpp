#include "history/ring.h"

#include <array>
#include <bit>
#include <cstring>
#include <map>
#include <optional>

#include "core/flat.h"

namespace lockgraph::history {
namespace {

constexpr std::array<char, 4> kRecordMagic = {'L', 'G', 'H', '1'};

struct RecordHead {
  std::array<char, 4> magic = kRecordMagic;
  std::uint32_t size = 0;
  std::uint64_t sum = 0;
};
static_assert(std::endian::native == std::endian::little);

enum class RecordType : std::uint8_t { kEvent, kAmendment };

struct RingFormat {
  static constexpr int kVersion = 1;

  static bool Allows(auto /*number*/) { return true; }
  static bool Allows(RecordType type) { return type <= RecordType::kAmendment; }
  static bool Allows(EventKind kind) { return kind <= EventKind::kTimeout; }
  static bool Allows(WaitEnd end) { return end <= WaitEnd::kLeft; }

  template <typename Record>
  static auto Fields(Record& it) {
    using Plain = std::remove_const_t<Record>;
    if constexpr (std::is_same_v<Plain, Event>) {
      return std::tie(it.id, it.waited_us, it.end, it.kind, it.at_us, it.txn, it.site, it.name,
                      it.mode, it.message, it.abridged, it.edges, it.parties);
    } else if constexpr (std::is_same_v<Plain, Amendment>) {
      return std::tie(it.id, it.waited_us, it.end);
    } else if constexpr (std::is_same_v<Plain, Event::Edge>) {
      return std::tie(it.waiter, it.blocker, it.site, it.name);
    } else {
      return std::tie(it.txn, it.pid, it.program, it.label, it.statement);
    }
  }
};

std::uint64_t Fnv1a(std::string_view bytes) {
  std::uint64_t sum = 0xcbf29ce484222325;
  for (const char byte : bytes) sum = (sum ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return sum;
}

std::size_t RecordBytesFor(std::size_t body_bytes) {
  return sizeof(RecordHead) +
         (body_bytes + kRecordAlignment - 1) / kRecordAlignment * kRecordAlignment;
}

std::string Frame(std::string_view body) {
  const RecordHead head = {.size = static_cast<std::uint32_t>(body.size()), .sum = Fnv1a(body)};
  std::string record(RecordBytesFor(body.size()), '\0');
  std::memcpy(record.data(), &head, sizeof head);
  body.copy(record.data() + sizeof head, body.size());
  return record;
}

// Of the record that `rest` starts with, if it is whole.
std::optional<std::string_view> BodyOf(std::string_view rest) {
  RecordHead head;
  if (rest.size() < sizeof head) return std::nullopt;
  std::memcpy(&head, rest.data(), sizeof head);
  if (head.magic != kRecordMagic || head.size > kMaxRecordBytes) return std::nullopt;
  const std::string_view body = rest.substr(sizeof head, head.size);
  return body.size() == head.size && Fnv1a(body) == head.sum ? std::optional(body) : std::nullopt;
}

// Keeps the bodies packed until it is known which are the newest.
class RingScan {
 public:
  void Add(std::string_view body, std::uint64_t offset, std::uint64_t end_offset) {
    // An event starts with the fields of an amendment.
    std::pair<RecordType, Amendment> start;
    flat::RecordReader<RingFormat>(body, flat::Source::kMessage).Read(start);
    const auto& [type, news] = start;
    if (type == RecordType::kAmendment) {
      Amendment& latest = amendments_[news.id];
      if (news.waited_us >= latest.waited_us) latest = news;
      if (offset == ring_.next_offset) ring_.next_offset = end_offset;
      return;
    }
    bodies_[news.id] = body;
    if (news.id <= ring_.last_id) return;
    ring_.last_id = news.id;
    ring_.next_offset = end_offset;
  }

  DecodedRing Finish(std::size_t most_events) {
    while (bodies_.size() > most_events) bodies_.erase(bodies_.begin());
    for (const auto& [id, body] : bodies_) {
      try {
        ring_.events.push_back(flat::Unpack<RingFormat, std::pair<RecordType, Event>>(body).second);
      } catch (const Error&) {
        continue;
      }
      const auto amended = amendments_.find(id);
      if (amended == amendments_.end()) continue;
      ring_.events.back().waited_us = amended->second.waited_us;
      ring_.events.back().end = amended->second.end;
    }
    return std::move(ring_);
  }

 private:
  std::map<std::int64_t, std::string_view> bodies_;
  std::map<std::int64_t, Amendment> amendments_;
  DecodedRing ring_;
};

}  // namespace

std::string EncodeRecord(const Event& event) {
  return Frame(flat::Pack<RingFormat>(RecordType::kEvent, event));
}

std::string EncodeRecord(const Amendment& amendment) {
  return Frame(flat::Pack<RingFormat>(RecordType::kAmendment, amendment));
}

DecodedRing DecodeRing(std::string_view file, std::size_t most_events) {
  RingScan scan;
  for (std::size_t offset = 0; offset < file.size();) {
    const auto body = BodyOf(file.substr(offset));
    const std::size_t next = offset + (body ? RecordBytesFor(body->size()) : kRecordAlignment);
    try {
      if (body) scan.Add(*body, offset, next);
    } catch (const Error&) {
      // Its sum is right, but this program did not write it.
    }
    offset = next;
  }
  return scan.Finish(most_events);
}

}  // namespace lockgraph::history
