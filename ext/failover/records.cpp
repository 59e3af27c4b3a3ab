#include "failover/records.h"

#include "core/limits.h"
#include "protocol/channel.h"
#include "protocol/queue_format.h"

namespace lockgraph::failover {
namespace {

constexpr std::string_view kMembers = "member/";
constexpr std::string_view kSites = "site/";
constexpr std::string_view kCeilings = "tokens/";
constexpr std::string_view kPrepared = "prepared/";

struct RecordFormat : protocol::QueueFormat {
  static constexpr int kVersion = 1;
};

template <typename Record>
Record Decode(const StoredValue& value) {
  return flat::Unpack<RecordFormat, Record>(value.bytes);
}

void RequireName(std::string_view name, std::size_t most) {
  flat::Require(!name.empty() && name.size() <= most);
}

void AddRecord(View& view, const std::string& key, const StoredValue& value) {
  const std::string name = key.substr(key.find('/') + 1);
  if (key.starts_with(kMembers)) {
    Member& member = view.members[name] = Decode<Member>(value);
    flat::Require(member.lease_ns > 0 && member.lease_ns <= protocol::kLongestLeaseNs);
    member.membership = value.created;
    member.renewed = value.modified;
  } else if (key.starts_with(kSites)) {
    RequireName(name, kMaxLabelBytes);
    (view.sites[name] = Decode<SiteHome>(value)).epoch = value.modified;
  } else if (key.starts_with(kCeilings)) {
    const Token ceiling = view.ceilings[name] = Decode<Token>(value);
    flat::Require(ceiling >= 0 && ceiling <= kMaxToken);
  } else if (key.starts_with(kPrepared)) {
    const PreparedLocks& locks = view.prepared[key] = Decode<PreparedLocks>(value);
    view.prepared_bytes += key.size() + value.bytes.size();
    RequireName(locks.name, kMaxLabelBytes);
    RequireName(locks.host, kMaxHostBytes);
    flat::Require(locks.txn != 0 && locks.key.timestamp > 0);
    for (const PreparedLocks::Hold& hold : locks.holds) RequireName(hold.name, kMaxNameBytes);
  }
}

}  // namespace

Revision View::MembershipOf(const std::string& host) const {
  const auto found = members.find(host);
  return found != members.end() ? found->second.membership : 0;
}

Token View::CeilingOf(const std::string& host) const {
  const auto found = ceilings.find(host);
  return found != ceilings.end() ? found->second : 0;
}

View ReadView(const std::map<std::string, StoredValue>& contents) {
  View view;
  for (const auto& [key, value] : contents) {
    try {
      AddRecord(view, key, value);
    } catch (const Error&) {
      Fail(Cause::kIo, "its record ", Quote(key), " is damaged, or from a newer lockgraph");
    }
  }
  return view;
}

std::string MemberKey(std::string_view host) { return Concat(kMembers, host); }
std::string SiteKey(std::string_view site) { return Concat(kSites, site); }
std::string CeilingKey(std::string_view host) { return Concat(kCeilings, host); }
std::string KeyOf(const PreparedLocks& locks) {
  return Concat(kPrepared, locks.space, "/", locks.txn, "/", locks.key.restarts, "/", locks.site);
}

std::string Encode(const Member& member) { return flat::Pack<RecordFormat>(member); }
std::string Encode(const SiteHome& home) { return flat::Pack<RecordFormat>(home); }
std::string Encode(const PreparedLocks& locks) { return flat::Pack<RecordFormat>(locks); }
std::string EncodeCeiling(Token ceiling) { return flat::Pack<RecordFormat>(ceiling); }

}  // namespace lockgraph::failover
