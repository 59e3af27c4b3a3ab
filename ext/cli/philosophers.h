#pragma once

// Philosophers in `status` and `graph`.

#include <string>

#include "dining/dining.h"
#include "drawing.h"

namespace lockgraph::cli {

// Who eats, and whose forks the hungry lack. Empty where nobody is seated.
std::string DescribePhilosophers(const dining::DiningSnapshot& dining);

// Adds those that eat or are hungry, with an edge for each fork that one lacks.
void DrawPhilosophers(const dining::DiningSnapshot& dining, Drawing& drawing);

}  // namespace lockgraph::cli
