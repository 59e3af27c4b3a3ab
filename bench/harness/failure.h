#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

#include "core/text.h"

namespace lockgraph::bench {

// Ends the run with this message and exit status 1.
template <typename... Parts>
[[noreturn, gnu::cold]] void GiveUp(const Parts&... parts) {
  throw std::runtime_error(Concat(parts...));
}

// Passes on the result of a system call, or gives up with errno where that is negative.
template <typename Result>
Result Checked(Result result, std::string_view what) {
  if (result >= 0) return result;
  const int code = errno;
  throw std::system_error(code, std::generic_category(), std::string(what));
}

}  // namespace lockgraph::bench
