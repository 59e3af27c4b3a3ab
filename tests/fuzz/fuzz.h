#pragma once

// What fuzz targets share. A target is one file that defines a Target of its name.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/error.h"
#include "host/connection.h"

namespace lockgraph::fuzz {

// The fuzzer's bytes, as a series of choices. Past their end every choice is 0.
class Input {
 public:
  explicit Input(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] bool done() const { return rest_.empty(); }
  std::string_view Bytes(std::size_t most);
  std::string_view Rest() { return Bytes(rest_.size()); }
  // Reads only as many bytes as `bound` needs.
  std::uint64_t Below(std::uint64_t bound);
  template <typename Choices>
  const auto& OneOf(const Choices& choices) {
    return choices[Below(std::size(choices))];
  }

 private:
  std::string_view rest_;
};

using Seeds = std::vector<std::string>;

struct Target {
  Target(std::string_view name, bool (*run_one)(Input), Seeds (*make_seeds)() = nullptr);
  // That of the program fuzz_<name>.
  static const Target& Of(std::string_view program);

  // Throws, or crashes, where the input shows a fault. Returns false where it was refused.
  bool (*run)(Input);
  // Inputs that are not refused, to start from.
  Seeds (*seeds)();
};

void Expect(bool holds, std::string_view what);

// Nothing where `read` raises one of `refusals`, whose message any driver must be able to show.
template <typename Read>
auto UnlessRefused(std::initializer_list<Cause> refusals, Read read)
    -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const Error& error) {
    if (std::ranges::count(refusals, error.cause()) == 0) throw;
    Expect(IsPlainText(error.what()), error.what());
    return std::nullopt;
  }
}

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
