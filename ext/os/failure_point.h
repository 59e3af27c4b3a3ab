#pragma once

namespace lockgraph::os {

// Marks a place where tests kill or stop the process. Each program links its own definition, and
// the product's does nothing.
void FailurePoint(const char* name);

}  // namespace lockgraph::os
