#include "lock/tokens.h"

#include "lock/graph_latch.h"
#include "os/failure_point.h"

namespace lockgraph::lock {
namespace {

constexpr std::string_view kCeilingKey = "token_ceiling";
constexpr std::string_view kFloorKey = "token_floor";
constexpr Token kFirstTokenBlock = 1'000'000;

Token StoredToken(const durable::Durable& durable, std::string_view key, std::string_view what) {
  store::Statement stored =
      durable.Prepare("SELECT value, typeof(value) = 'integer' FROM settings WHERE key = ?");
  if (!stored.With(key).Step()) return 0;
  const Token token = stored.Integer(0);
  if (stored.Integer(1) == 0 || token < 0 || token > kMaxToken) {
    durable.FailDamaged(Concat("its ", what, " is not a token"));
  }
  return token;
}

}  // namespace

void RestoreTokens(const table::SideFile& file, const durable::Durable& durable) {
  const Token floor = StoredToken(durable, kFloorKey, "token floor");
  file.StartTokensAbove(std::max(floor, StoredToken(durable, kCeilingKey, "token ceiling")));
  file.header().token_floor_setting = floor;
}

// The ceiling and all counts move by one amount, so each queued request keeps its reserved token.
void RaiseTokenFloor(Session& session, Token floor) {
  const table::Header& header = session.header();
  const durable::Durable durable(session.space->database(), session.interrupted());
  if (floor <= header.token_floor_setting) return;
  const Token rise = std::max<Token>(floor - header.token_floor, 0);
  const Token ceiling = header.token_ceiling + rise;
  if (ceiling > kMaxToken) {
    Fail(Cause::kLimit, "token_floor cannot be ", floor,
         ": that leaves too few of the 2^53 tokens");
  }
  durable.PutSetting(kCeilingKey, ceiling);
  durable.PutSetting(kFloorKey, std::max(floor, StoredToken(durable, kFloorKey, "token floor")));
  durable.Commit();
  os::FailurePoint("tokens.floor_stored");
  UnderGraphLatch(session, [&](const GraphLatched& latched) {
    table::WithAllPartitions(latched, [&] {
      // In this order, a death at any point leaves no count above the ceiling.
      header.token_ceiling = ceiling;
      for (const table::Partition& partition : header.partitions) {
        session.Add(partition.requests, rise);
        session.Add(partition.last_token, rise);
        session.Commit();
      }
      session.Add(header.token_floor, rise);
      session.Set(header.token_floor_setting, floor);
    });
  });
}

void ReserveTokens(Session& session, const table::Partition& partition) {
  const table::Header& header = session.header();
  const durable::Durable durable(session.space->database(), session.interrupted());
  const Token ceiling = header.token_ceiling;
  if (table::Latched(session, partition.latch, [&] { return partition.requests; }) < ceiling)
    return;
  if (header.token_floor < 0 || ceiling < header.token_floor) session.file().FailDamaged();
  if (ceiling >= kMaxToken) Fail(Cause::kLimit, "this space has given out all 2^53 tokens");
  // Doubling keeps a busy space off the disk, and a brief one from using up tokens.
  const Token raised =
      std::min(ceiling + std::max(kFirstTokenBlock, ceiling - header.token_floor), kMaxToken);
  durable.PutSetting(kCeilingKey, raised);
  durable.Commit();
  os::FailurePoint("tokens.reserved");
  header.token_ceiling = raised;
}

}  // namespace lockgraph::lock
