#pragma once

#include <array>
#include <cstdint>

#include "core/mode.h"

namespace lockgraph {

// The modes that a set of requests has taken or asked for, and by whom. It answers rule 1 in
// constant time however many requests were added. An owner is any nonzero number that tells
// transactions apart.
class Claims {
 public:
  constexpr void Add(std::uint64_t owner, Mode mode) {
    std::uint64_t& sole = sole_owner_[Index(mode)];
    sole = (modes_ & Bit(mode)) == 0 || sole == owner ? owner : kSeveral;
    modes_ |= Bit(mode);
  }

  // Whether another owner's claim conflicts with this request.
  [[nodiscard]] constexpr bool Block(std::uint64_t owner, Mode asked) const {
    const unsigned conflicting = kConflicts[Index(asked)] & modes_;
    for (std::size_t mode = 0; (conflicting >> mode) != 0; ++mode) {
      if (((conflicting >> mode) & 1U) != 0 && sole_owner_[mode] != owner) return true;
    }
    return false;
  }

 private:
  static constexpr std::uint64_t kSeveral = 0;

  ModeSet modes_ = 0;
  std::array<std::uint64_t, kModeCount> sole_owner_{};
};

}  // namespace lockgraph
