#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/ids.h"

namespace lockgraph::protocol {

enum class Kind : std::uint8_t {
  kPoll,
  kReport,
  kPath,
  kProbe,
  kConfirm,
  kAbort,
  kPass,
  kRetry,
  kFork,
  kForkRequest,
};
constexpr auto kKindWords =
    std::to_array<std::string_view>({"poll", "report", "path", "probe", "confirm", "abort", "pass",
                                     "retry", "fork", "fork_request"});

constexpr std::size_t Index(Kind kind) { return static_cast<std::size_t>(kind); }
constexpr std::string_view Word(Kind kind) { return kKindWords.at(Index(kind)); }
constexpr bool IsDetectorKind(Kind kind) { return kind <= Kind::kRetry; }

// A message of any protocol, as it is stored or sent. Only that protocol can read the bytes.
struct Envelope {
  Kind kind = Kind::kPoll;
  SiteId source = kLocalSite;
  SiteId target = kLocalSite;
  std::string bytes;
};

}  // namespace lockgraph::protocol
