// The cost of the SQL calls themselves: functions that lock nothing.

#include "managers/catalog.h"
#include "managers/sql_locker.h"

namespace lockgraph::bench {
namespace {

void ReturnOne(sqlite3_context* context, int /*count*/, sqlite3_value** /*arguments*/) {
  sqlite3_result_int(context, 1);
}

class Floor : public Manager {
  std::unique_ptr<Locker> Connect(std::size_t /*seat*/) override {
    return std::make_unique<SqlLocker>(
        ConnectWithFunctions(ReturnOne, ReturnOne, ReturnOne, nullptr));
  }
};

}  // namespace

std::unique_ptr<Manager> StartFloor(const Capacity& /*capacity*/) {
  return std::make_unique<Floor>();
}

}  // namespace lockgraph::bench
