#pragma once

// What the clients of NATS and etcd share.

#include <string>
#include <string_view>

namespace lockgraph::cli {

// Any bytes as one part of a subject or a key, with no dot, slash, space or wildcard.
std::string EscapedName(std::string_view name);

// The file's first line.
std::string ReadSecret(const std::string& path);

}  // namespace lockgraph::cli
