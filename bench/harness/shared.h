#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>

#include "harness/failure.h"

namespace lockgraph::bench {

// One value, or an array, that children forked later share with their parent.
template <typename Value>
class Shared {
  static_assert(std::is_trivially_destructible_v<Value>, "the heap is not shared");

 public:
  explicit Shared(std::size_t count = 1) {
    const std::size_t bytes = count * sizeof(Value);
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    Checked(memory == MAP_FAILED ? -1 : 0, "cannot map shared memory");
    values_ = {static_cast<Value*>(memory), count};
    std::uninitialized_value_construct(begin(), end());
  }
  Shared(const Shared&) = delete;
  Shared& operator=(const Shared&) = delete;
  ~Shared() { munmap(values_.data(), values_.size_bytes()); }

  Value& operator*() const { return values_.front(); }
  Value* operator->() const { return values_.data(); }
  Value& operator[](std::size_t index) const { return values_[index]; }
  [[nodiscard]] auto begin() const { return values_.begin(); }
  [[nodiscard]] auto end() const { return values_.end(); }

 private:
  std::span<Value> values_;
};

}  // namespace lockgraph::bench
