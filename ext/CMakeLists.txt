# One library for each folder. A folder's headers are reachable only through its own link under
# layers/, so including a folder that is not among the named dependencies does not compile.
function(lockgraph_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  set(headers ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${headers})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${headers}/${name} SYMBOLIC)
  add_library(lockgraph_${name} STATIC ${sources})
  target_include_directories(lockgraph_${name} PUBLIC ${headers})
  list(TRANSFORM ARGN PREPEND lockgraph_)
  target_link_libraries(lockgraph_${name} PUBLIC ${ARGN})
endfunction()

lockgraph_layer(core)
lockgraph_layer(graph core)
lockgraph_layer(protocol graph)
lockgraph_layer(dumps graph)
lockgraph_layer(os core)
lockgraph_layer(table os)
lockgraph_layer(store os)
lockgraph_layer(space table store protocol)
lockgraph_layer(switches store)
lockgraph_layer(rows store os)
lockgraph_layer(cluster space)
lockgraph_layer(sqlite space dumps switches rows)
# Any number in a damaged side file may overflow, and that must not be undefined behaviour.
target_compile_options(lockgraph_table PRIVATE -fwrapv)
target_compile_options(lockgraph_space PRIVATE -fwrapv)
target_include_directories(lockgraph_store SYSTEM PUBLIC ${SQLite3_INCLUDE_DIRS})
target_link_libraries(lockgraph_sqlite PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(lockgraph_sqlite PRIVATE LOCKGRAPH_VERSION="${PROJECT_VERSION}")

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
