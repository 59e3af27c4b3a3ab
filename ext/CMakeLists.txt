# One library for each folder. A folder's headers are reachable only through its own link under
# layers/, so including a folder that is not among the named dependencies does not compile.
function(lockgraph_layer folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  string(REPLACE / _ name ${folder})
  set(link ${PROJECT_BINARY_DIR}/layers/${name}/${folder})
  cmake_path(GET link PARENT_PATH parent)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${link} SYMBOLIC)
  add_library(lockgraph_${name} STATIC ${sources})
  target_include_directories(lockgraph_${name} PUBLIC ${PROJECT_BINARY_DIR}/layers/${name})
  list(TRANSFORM ARGN REPLACE / _)
  list(TRANSFORM ARGN PREPEND lockgraph_)
  target_link_libraries(lockgraph_${name} PUBLIC ${ARGN})
endfunction()

lockgraph_layer(core)
lockgraph_layer(graph core)
lockgraph_layer(protocol graph)
lockgraph_layer(dumps graph)
lockgraph_layer(os core)
lockgraph_layer(history os)
lockgraph_layer(table history)
lockgraph_layer(store os)
lockgraph_layer(switches store)
lockgraph_layer(rows store)

lockgraph_layer(durable table store)
lockgraph_layer(lock durable)
lockgraph_layer(hosts lock protocol)
lockgraph_layer(messaging hosts)
lockgraph_layer(deadlock messaging)
lockgraph_layer(twophase hosts)
lockgraph_layer(remote deadlock twophase)
lockgraph_layer(dining messaging)
lockgraph_layer(space remote dining)
lockgraph_layer(failover space)
lockgraph_layer(cluster failover)

lockgraph_layer(sqlite/connection space)
lockgraph_layer(sqlite/transaction sqlite/connection)
lockgraph_layer(sqlite/queue sqlite/transaction)
lockgraph_layer(sqlite/binding sqlite/transaction)
lockgraph_layer(sqlite/rows sqlite/queue rows)
lockgraph_layer(sqlite/functions sqlite/binding sqlite/rows)
lockgraph_layer(sqlite/tables sqlite/binding dumps)
lockgraph_layer(sqlite/switches sqlite/binding sqlite/queue switches)
add_library(lockgraph_sqlite STATIC sqlite/entry.cpp)
target_link_libraries(lockgraph_sqlite PUBLIC
  lockgraph_sqlite_functions lockgraph_sqlite_tables lockgraph_sqlite_switches)

# Only the lockgraph program has the bridge.
if(LOCKGRAPH_CLI OR LOCKGRAPH_BENCH OR LOCKGRAPH_TESTS)
  find_library(MOSQUITTO_LIBRARY mosquitto REQUIRED)
  lockgraph_layer(bridge sqlite/switches)
  target_link_libraries(lockgraph_bridge PUBLIC ${MOSQUITTO_LIBRARY})
endif()

# space/ defines the hooks that lock/ calls, so the linker has to come back for them.
target_link_libraries(lockgraph_lock INTERFACE $<LINK_ONLY:lockgraph_space>)
set_target_properties(lockgraph_lock PROPERTIES LINK_INTERFACE_MULTIPLICITY 3)
# Any number in a damaged side file may overflow, and that must not be undefined behaviour.
foreach(name table lock hosts messaging deadlock twophase remote dining space)
  target_compile_options(lockgraph_${name} PRIVATE -fwrapv)
endforeach()
target_include_directories(lockgraph_store SYSTEM PUBLIC ${SQLite3_INCLUDE_DIRS})
target_link_libraries(lockgraph_sqlite_binding PUBLIC nlohmann_json::nlohmann_json)
foreach(name sqlite_tables cluster)
  target_compile_definitions(lockgraph_${name} PRIVATE LOCKGRAPH_VERSION="${PROJECT_VERSION}")
endforeach()

# The extension exports its entry point alone. It is never unloaded, as it has fork handlers.
function(lockgraph_extension target folder failure_points)
  set(exports ${PROJECT_SOURCE_DIR}/ext/exports.map)
  add_library(${target} MODULE ${failure_points})
  target_link_libraries(${target} PRIVATE lockgraph_sqlite)
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${exports},--undefined=sqlite3_lockgraph_init,-z,nodelete,-z,now)
  set_target_properties(${target} PROPERTIES
    PREFIX "" OUTPUT_NAME lockgraph LIBRARY_OUTPUT_DIRECTORY ${folder} LINK_DEPENDS ${exports})
endfunction()

lockgraph_extension(lockgraph ${PROJECT_BINARY_DIR} no_failure_points.cpp)
