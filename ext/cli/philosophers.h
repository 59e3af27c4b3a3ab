#pragma once

// Philosophers in `status` and `graph`.

#include <string>

#include "drawing.h"
#include "space/dining.h"

namespace lockgraph::cli {

// Who eats, and whose forks the hungry lack. Empty where nobody is seated.
std::string DescribePhilosophers(const space::DiningPicture& dining);

// Adds those that eat or are hungry, with an edge for each fork that one lacks.
void DrawPhilosophers(const space::DiningPicture& dining, Drawing& drawing);

}  // namespace lockgraph::cli
