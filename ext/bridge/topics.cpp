#include "bridge/topics.h"

#include <mosquitto.h>

#include "core/error.h"

namespace lockgraph::bridge {
namespace {

// Leaves room for what is put around it.
constexpr std::size_t kMaxTopicBytes = 1024;

std::string Escape(std::string_view name, char mark) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
  constexpr std::string_view kHex = "0123456789ABCDEF";
  std::string escaped;
  for (const char letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    if (letter != mark && kPlain.find(letter) != std::string_view::npos) {
      escaped += letter;
    } else {
      escaped += {mark, kHex[byte / 16], kHex[byte % 16]};
    }
  }
  return escaped;
}

}  // namespace

std::string TopicLevel(std::string_view name) { return Escape(name, '%'); }
std::string Identifier(std::string_view name) { return Escape(name, '_'); }

void CheckTopic(std::string_view what, std::string_view topic) {
  const auto require = [&](bool holds, std::string_view must) {
    if (!holds) Fail(Cause::kInvalid, what, " cannot be ", Quote(topic), ": it must ", must);
  };
  require(!topic.empty() && topic.size() <= kMaxTopicBytes, "have 1 to 1024 bytes");
  require(topic.find_first_of("+#") == std::string_view::npos, "have no wildcard, + or #");
  require(mosquitto_validate_utf8(topic.data(), static_cast<int>(topic.size())) == MOSQ_ERR_SUCCESS,
          "be UTF-8 with no control character");
  require(Trim(topic) == topic, "not begin or end with a space");
}

}  // namespace lockgraph::bridge
