#include "os/failure_point.h"

void lockgraph::os::FailurePoint(const char* /*name*/) {}
