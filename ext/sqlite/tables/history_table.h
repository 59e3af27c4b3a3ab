#pragma once

#include "history/event.h"
#include "sqlite/connection/values.h"

namespace lockgraph::sqlite {

// Its row of lock_history, as lock_status() gives it.
Json EventAsJson(const Event& event);

}  // namespace lockgraph::sqlite
