#include "managers/manager.h"

#include "core/text.h"

namespace lockgraph::bench {

std::vector<LockName> MakeNames(std::size_t count, std::size_t first) {
  std::vector<LockName> names;
  names.reserve(count);
  for (std::size_t number = first; number < first + count; ++number) {
    names.push_back({number, Concat("item:", number)});
  }
  return names;
}

Outcome TrackingLocker::Acquire(const LockName& name) {
  Take(name);
  held_.push_back(&name);
  return Outcome::kGranted;
}

void TrackingLocker::Release(const LockName& name) {
  std::erase(held_, &name);
  Drop(std::array{&name});
}

void TrackingLocker::ReleaseAll() {
  if (!held_.empty()) Drop(held_);
  held_.clear();
}

}  // namespace lockgraph::bench
