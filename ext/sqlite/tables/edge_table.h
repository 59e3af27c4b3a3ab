#pragma once

#include <string_view>

#include "dumps/dump.h"
#include "sqlite/connection/connection.h"

namespace lockgraph::sqlite {

// The wait-for graph in one of the user's tables or views.
dumps::Dump ReadEdgeTable(Connection& connection, std::string_view name,
                          const dumps::Choice& choice);

}  // namespace lockgraph::sqlite
