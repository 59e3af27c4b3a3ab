#include "hosts/txn_names.h"

#include "hosts/hosts.h"
#include "lock/reaper.h"
#include "table/txns.h"

namespace lockgraph::hosts {

const Txn* FindLive(const GraphLatched& latched, std::string_view name) {
  const Txn* txn = table::FindTxn(latched, name);
  // Other hosts and the cluster's tables show it with this host's name.
  if (txn == nullptr && name.find('@') != std::string_view::npos) {
    const std::string suffix = "@" + NameOfHost(latched, kThisHost);
    if (name.ends_with(suffix))
      txn = table::FindTxn(latched, name.substr(0, name.size() - suffix.size()));
  }
  const TxnId id = txn != nullptr ? txn->id : 0;
  return txn != nullptr && ReapIfGone(latched, *txn) ? table::FindTxn(latched, id) : txn;
}

HostId HostInName(const GraphLatched& latched, std::string_view name) {
  // Either part may have an `@` of its own.
  for (std::size_t at = name.find('@'); at != std::string_view::npos; at = name.find('@', at + 1)) {
    if (const HostId host = FindHost(latched, name.substr(at + 1)); host != kThisHost) return host;
  }
  return kThisHost;
}

std::string FreeProxyName(const GraphLatched& latched, std::string_view name,
                          std::string_view host) {
  for (int twin = 1;; ++twin) {
    const std::string suffix = Concat(twin > 1 ? Concat("#", twin) : "", "@", host);
    std::size_t size = std::min(name.size(), kMaxLabelBytes - suffix.size());
    while (size > 0 && size < name.size() && (name[size] & 0xc0) == 0x80) --size;
    std::string chosen = Concat(name.substr(0, size), suffix);
    if (table::FindTxn(latched, chosen) == nullptr) return chosen;
  }
}

const Txn& ExpectTxn(const GraphLatched& latched, std::string_view name) {
  const Txn* txn = FindLive(latched, name);
  if (txn != nullptr && IsProxy(*txn) && !IsAgent(latched)) {
    Fail(Cause::kInvalid, "transaction ", Quote(name), " belongs to host ",
         Quote(NameOfHost(latched, txn->remote.host)),
         "; from here it can only be killed, or resolved ", "once it is prepared");
  }
  if (txn != nullptr) return *txn;
  Fail(Cause::kInvalid, "there is no transaction ", Quote(name),
       "; lock_begin() starts one, and lock_transactions lists them");
}

const Txn& ExpectNamed(const GraphLatched& latched, std::string_view name) {
  const Txn& txn = ExpectTxn(latched, name);
  if (txn.kind == TxnKind::kNamed) return txn;
  Fail(Cause::kInvalid, Quote(name), " is a connection's own transaction, and this call takes one ",
       "from lock_begin()");
}

}  // namespace lockgraph::hosts
