#include "hosts/moves.h"

#include <sstream>

#include "protocol/queue_format.h"
#include "protocol/wire.h"

namespace lockgraph::hosts {
namespace {

// More grants than a host makes in two days, at five million a second.
constexpr Token kTokenGap = Token{1} << 40;
constexpr std::string_view kMovePrefix = "moved:";

struct MoveFormat : protocol::QueueFormat {
  static constexpr int kVersion = wire::kVersion;
};

std::string CeilingKey(std::uint64_t space) { return Concat("token_ceiling:", space); }
std::string MoveKey(std::string_view site, std::uint64_t space) {
  return Concat(kMovePrefix, space, ":", site);
}

}  // namespace

void NoteCeiling(const durable::Durable& durable, std::uint64_t space, Token ceiling) {
  if (ceiling > kMaxToken) return;
  if (ceiling > durable::StoredNumber(durable, CeilingKey(space)).value_or(0))
    durable.PutSetting(CeilingKey(space), ceiling);
}

Move NewMove(const durable::Durable& durable, std::string_view site, std::uint64_t space) {
  const Token ceiling = durable::StoredNumber(durable, CeilingKey(space)).value_or(0);
  return {std::string(site), space, os::WallUs(), ceiling + kTokenGap};
}

void StoreMove(const durable::Durable& durable, const Move& move) {
  if (MovedAtUs(durable, move.site, move.space) >= move.at_us) return;
  durable.PutSetting(MoveKey(move.site, move.space), Concat(move.at_us, " ", move.token_floor));
}

void ForgetMove(const durable::Durable& durable, std::string_view site, std::uint64_t space) {
  const std::string key = MoveKey(site, space);
  durable.Prepare("DELETE FROM settings WHERE key = ?").With(key).Step();
}

std::vector<Move> MovesOf(const durable::Durable& durable, std::string_view site) {
  std::vector<Move> moves;
  store::Statement rows = durable.Prepare("SELECT key, value FROM settings");
  while (rows.Step()) {
    const std::string_view key = rows.Bytes(0);
    if (!key.starts_with(kMovePrefix)) continue;
    const std::string_view rest = key.substr(kMovePrefix.size());
    if (rest.substr(rest.find(':') + 1) != site) continue;
    Move& move = moves.emplace_back(Move{std::string(site)});
    std::istringstream numbers(Concat(rest.substr(0, rest.find(':')), " ", rows.Bytes(1)));
    if (!(numbers >> move.space >> move.at_us >> move.token_floor)) {
      durable.FailDamaged(Concat("its record of a move of site ", Quote(site), " is not whole"));
    }
  }
  return moves;
}

std::int64_t MovedAtUs(const durable::Durable& durable, std::string_view site,
                       std::uint64_t space) {
  for (const Move& move : MovesOf(durable, site)) {
    if (move.space == space) return move.at_us;
  }
  return 0;
}

std::string PackMoves(const std::vector<Move>& moves) { return flat::Pack<MoveFormat>(moves); }

std::vector<Move> UnpackMoves(std::string_view bytes) {
  return flat::Unpack<MoveFormat, std::vector<Move>>(bytes);
}

}  // namespace lockgraph::hosts
