// Takes the place of serve/ and bridge.cpp in a build without their libraries.

#include "subcommand.h"

namespace lockgraph::cli {
namespace {

Handler DeclareAbsent(CLI::App& parser) {
  parser.allow_extras();
  parser.preparse_callback([name = parser.get_name()](std::size_t) {
    throw ExitError(kExitUnavailable, Cause::kInvalid,
                    Concat("this build has no `", name, "`; it is in the .deb package, and in a ",
                           "build from source on Linux"));
  });
  return {};
}

}  // namespace

Handler DeclareServe(CLI::App& parser) { return DeclareAbsent(parser); }
Handler DeclareBridge(CLI::App& parser) { return DeclareAbsent(parser); }

}  // namespace lockgraph::cli
