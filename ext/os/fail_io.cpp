#include <cerrno>
#include <system_error>

#include "core/error.h"
#include "os/files.h"

namespace lockgraph::os {

void FailIo(std::string_view action, std::string_view path) {
  const std::string reason = std::generic_category().message(errno);
  Fail(Cause::kIo, "cannot ", action, " ", path.empty() ? "memory" : Printable(path), ": ", reason);
}

}  // namespace lockgraph::os
