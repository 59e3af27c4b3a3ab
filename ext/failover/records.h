#pragma once

// What a cluster keeps in etcd. docs/failover.md has the keys, and why this is safe.

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "core/mode.h"
#include "core/policy.h"
#include "failover/store.h"

namespace lockgraph::failover {

// A host that may hold locks at failover sites, and serve them. Its *membership* is the revision
// at which the record was created, and it renews that by writing the record again.
struct Member {
  std::int64_t lease_ns = 0;
  // The members that it has not heard over NATS for most of a lease.
  std::set<std::string> unheard;
  Revision membership = 0;
  Revision renewed = 0;

  static auto Fields(auto& it) { return std::tie(it.lease_ns, it.unheard); }
};

// A site's home, for as long as that membership lasts. The *epoch* is the record's revision.
struct SiteHome {
  std::string host;
  Revision membership = 0;
  Revision epoch = 0;

  static auto Fields(auto& it) { return std::tie(it.host, it.membership); }
};

// The locks of one prepared transaction at one site.
struct PreparedLocks {
  struct Hold {
    std::string name;
    Mode mode = Mode::kX;
    Token token = 0;
    std::int64_t since_us = 0;

    static auto Fields(auto& it) { return std::tie(it.name, it.mode, it.token, it.since_us); }
  };
  std::string site;
  // Where the transaction lives.
  std::string host;
  std::uint64_t space = 0;
  Revision membership = 0;
  TxnId txn = 0;
  std::string name;
  std::string note;
  VictimKey key;
  std::vector<Hold> holds;

  static auto Fields(auto& it) {
    return std::tie(it.site, it.host, it.space, it.membership, it.txn, it.name, it.note, it.key,
                    it.holds);
  }
};

// Every record, at one revision.
struct View {
  std::map<std::string, Member> members;
  std::map<std::string, SiteHome> sites;
  // By host. No token that it has given out at a failover site is higher.
  std::map<std::string, Token> ceilings;
  // By key.
  std::map<std::string, PreparedLocks> prepared;
  std::size_t prepared_bytes = 0;

  // 0 for a host that is no member.
  [[nodiscard]] Revision MembershipOf(const std::string& host) const;
  [[nodiscard]] Token CeilingOf(const std::string& host) const;
};

// Raises `io` for a record that is damaged, or of another version.
View ReadView(const std::map<std::string, StoredValue>& contents);

std::string MemberKey(std::string_view host);
std::string SiteKey(std::string_view site);
std::string CeilingKey(std::string_view host);
// Each attempt of a transaction has its own, so one that has been deleted is never written again.
std::string KeyOf(const PreparedLocks& locks);

std::string Encode(const Member& member);
std::string Encode(const SiteHome& home);
std::string Encode(const PreparedLocks& locks);
std::string EncodeCeiling(Token ceiling);

}  // namespace lockgraph::failover
