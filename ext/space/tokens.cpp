#include "space/tokens.h"

#include "os/failure_point.h"

namespace lockgraph::space {
namespace {

constexpr std::string_view kCeilingKey = "token_ceiling";
constexpr Token kFirstTokenBlock = 1'000'000;

}  // namespace

void RestoreTokens(const table::SideFile& file, const Durable& durable) {
  store::Statement stored =
      durable.Prepare("SELECT value, typeof(value) = 'integer' FROM settings WHERE key = ?");
  if (!stored.With(kCeilingKey).Step()) return;
  const Token ceiling = stored.Integer(0);
  if (stored.Integer(1) == 0 || ceiling < 0 || ceiling > kMaxToken) {
    durable.FailDamaged("its token ceiling is not a token");
  }
  file.StartTokensAbove(ceiling);
}

void ReserveTokens(Session& session, const table::Partition& partition) {
  const table::Header& header = session.header();
  const Durable durable(session.space->database(), session.interrupted());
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

}  // namespace lockgraph::space
