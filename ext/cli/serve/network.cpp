#include "serve/network.h"

#include <fstream>

#include "core/text.h"
#include "os/files.h"

namespace lockgraph::cli {

std::string EscapedName(std::string_view name) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
  constexpr std::string_view kHex = "0123456789ABCDEF";
  std::string token;
  for (const char letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    if (kPlain.find(letter) != std::string_view::npos) {
      token += letter;
    } else {
      token += {'%', kHex[byte / 16], kHex[byte % 16]};
    }
  }
  return token;
}

std::string ReadSecret(const std::string& path) {
  std::string line;
  if (!std::getline(std::ifstream(path), line)) os::FailIo("read a secret from", path);
  return std::string(Trim(line));
}

}  // namespace lockgraph::cli
