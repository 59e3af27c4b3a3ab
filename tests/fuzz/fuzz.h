#pragma once

// What fuzz targets share. A target is one file in targets/ that defines Run().

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "host/connection.h"

namespace lockgraph::fuzz {

// The fuzzer's bytes, as a series of choices. Past their end every choice is 0.
class Input {
 public:
  explicit Input(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] bool done() const { return rest_.empty(); }
  std::string_view Bytes(std::size_t most);
  // Reads only as many bytes as `bound` needs.
  std::uint64_t Below(std::uint64_t bound);
  template <typename Choices>
  const auto& OneOf(const Choices& choices) {
    return choices[Below(std::size(choices))];
  }

 private:
  std::string_view rest_;
};

// Throws, or crashes, where the input shows a fault.
void Run(Input input);

struct Blob {
  std::string bytes;
};
using Value = std::variant<std::nullptr_t, std::int64_t, double, std::string, Blob>;

// Runs a statement to its end, and interrupts it where it waits. Returns its error, or nothing.
// Throws on an error that is not one of the extension's own.
std::string Attempt(host::Connection& db, const std::string& sql,
                    std::span<const Value> values = {});

// As Attempt(), but the extension may not find its table broken either.
std::string AttemptOnSoundTable(host::Connection& db, const std::string& sql,
                                std::span<const Value> values = {});

}  // namespace lockgraph::fuzz
