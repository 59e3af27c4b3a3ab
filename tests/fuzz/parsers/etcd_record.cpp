// Reads one of the records that a cluster keeps in etcd.

#include "failover/records.h"
#include "fuzz/fuzz.h"

namespace lockgraph::fuzz {
namespace {

std::optional<failover::View> ViewOf(const std::string& key, std::string_view bytes) {
  return UnlessRefused({Cause::kIo}, [&] {
    return failover::ReadView({{key, {std::string(bytes), 1, 2}}});
  });
}

std::string EncodeOnlyRecord(const failover::View& view) {
  if (!view.members.empty()) return failover::Encode(view.members.begin()->second);
  if (!view.sites.empty()) return failover::Encode(view.sites.begin()->second);
  if (!view.ceilings.empty()) return failover::EncodeCeiling(view.ceilings.begin()->second);
  return view.prepared.empty() ? "" : failover::Encode(view.prepared.begin()->second);
}

// The key is the first line.
bool ReadAnyRecord(Input input) {
  const std::string_view text = input.Rest();
  const std::string key(text.substr(0, text.find('\n')));
  const auto view = ViewOf(key, text.substr(std::min(key.size() + 1, text.size())));
  if (!view) return false;
  const std::string written = EncodeOnlyRecord(*view);
  const auto again = ViewOf(key, written);
  Expect(again && EncodeOnlyRecord(*again) == written, "a record changes as it is written back");
  return true;
}

Seeds RecordSeeds() {
  const failover::PreparedLocks locks = {"jobs", "a", 7, 3, 1001, "T", "note", {1}, {{"x"}, {"y"}}};
  return {failover::MemberKey("a") + "\n" + failover::Encode(failover::Member{5, {"b", "c"}}),
          failover::SiteKey("jobs") + "\n" + failover::Encode(failover::SiteHome{"a", 3}),
          failover::CeilingKey("a") + "\n" + failover::EncodeCeiling(1'000'000),
          failover::KeyOf(locks) + "\n" + failover::Encode(locks)};
}

const Target kEtcdRecord("etcd_record", ReadAnyRecord, RecordSeeds);

}  // namespace
}  // namespace lockgraph::fuzz
