#pragma once

#include "managers/manager.h"

namespace lockgraph::bench {

// Every name is a semaphore of `permits`, of which `taken` are held throughout.
std::unique_ptr<Manager> StartPermits(int permits, int taken);

}  // namespace lockgraph::bench
