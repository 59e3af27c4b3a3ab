#pragma once

// Users' text in MQTT topics.

#include <string>
#include <string_view>

namespace lockgraph::bridge {

// Any name as one level of a topic: all but letters, digits, - and _ become %XX.
std::string TopicLevel(std::string_view name);
// The same with _XX, also for _ itself. Home Assistant and Shelly take no %.
std::string Identifier(std::string_view name);

// Raises `invalid` unless one could publish under it. `what` begins the message.
void CheckTopic(std::string_view what, std::string_view topic);

}  // namespace lockgraph::bridge
