#pragma once

#include <string>
#include <string_view>

#include "core/text.h"

namespace lockgraph::bench {

// Text for the inside of an HTML or SVG element. Not for an attribute.
inline std::string Escaped(std::string_view text) {
  std::string out;
  for (const char letter : Printable(text)) {
    out += letter == '<' ? "&lt;" : letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return out;
}

}  // namespace lockgraph::bench
