#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "core/text.h"

namespace lockgraph {

// The word in `lockgraph: <word>: ...`. Those up to kLeaseLost are aborts.
enum class Cause : std::uint8_t {
  kNone,
  kDeadlock,
  kDied,
  kWounded,
  kKilled,
  kLeaseLost,
  kTimeout,
  kInDoubt,
  kSiteDown,
  kNotHeld,
  kInvalid,
  kLimit,
  kIo,
  kUnknownState,
  kInterlock,
  kInterrupted,
  // Only a commit of row-locked tables raises it, so it is never stored or sent.
  kConflict,
};

constexpr bool IsAbort(Cause cause) { return cause != Cause::kNone && cause <= Cause::kLeaseLost; }
std::string_view Word(Cause cause);

// Never leaves the extension: each entry point turns it into an SQLite error.
class Error : public std::runtime_error {
 public:
  Error(Cause cause, std::string_view detail);
  [[nodiscard]] Cause cause() const { return cause_; }
  // The message after its word.
  [[nodiscard]] std::string_view detail() const {
    const std::string_view message = what();
    return message.substr(message.find(": ", message.find(": ") + 1) + 2);
  }

 private:
  Cause cause_;
};

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(Cause cause, const Parts&... parts) {
  throw Error(cause, Concat(parts...));
}

}  // namespace lockgraph
