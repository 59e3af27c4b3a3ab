#pragma once

// Everything that the entry point registers, a file for each.

#include <span>

#include "sqlite/binding/call.h"
#include "sqlite/binding/virtual_table.h"

namespace lockgraph::sqlite {

std::span<const Function> LockFunctions();
std::span<const Function> PermitFunctions();
std::span<const Function> ApplicationFunctions();
std::span<const Function> CompatibleFunctions();
std::span<const Function> CompanionFunctions();
std::span<const Function> NamedTxnFunctions();
std::span<const Function> PreparedFunctions();
std::span<const Function> ConfigFunctions();
std::span<const Function> SiteFunctions();
std::span<const Function> MessageFunctions();
std::span<const Function> ReportFunctions();
std::span<const Function> DiningFunctions();
std::span<const Function> SwitchFunctions();

std::span<const Table> LockTables();
std::span<const Table> GraphTables();
std::span<const Table> HistoryTables();
std::span<const Table> CompanionTables();
std::span<const Table> ConfigTables();
std::span<const Table> SiteTables();
std::span<const Table> ClusterTables();
std::span<const Table> DiningTables();
std::span<const Table> SwitchStateTables();
std::span<const Table> MessageTables();

// clang-format off
inline constexpr std::array kFunctionGroups = {
    LockFunctions,
    PermitFunctions,
    ApplicationFunctions,
    CompatibleFunctions,
    CompanionFunctions,
    NamedTxnFunctions,
    PreparedFunctions,
    ConfigFunctions,
    SiteFunctions,
    MessageFunctions,
    ReportFunctions,
    DiningFunctions,
    SwitchFunctions,
};

inline constexpr std::array kTableGroups = {
    LockTables,
    GraphTables,
    HistoryTables,
    CompanionTables,
    ConfigTables,
    SiteTables,
    ClusterTables,
    DiningTables,
    SwitchStateTables,
    MessageTables,
};
// clang-format on

}  // namespace lockgraph::sqlite
