if(NOT TARGET CLI11::CLI11)
  find_package(CLI11 REQUIRED)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
if(LOCKGRAPH_SERVERS)
  find_package(CURL REQUIRED)
  find_library(NATS_LIBRARY nats REQUIRED)
  set(server_libraries lockgraph_bridge CURL::libcurl ${NATS_LIBRARY})
  list(FILTER sources EXCLUDE REGEX "/without_servers.cpp$")
else()
  list(FILTER sources EXCLUDE REGEX "/cli/(serve/[^/]*|bridge.cpp)$")
endif()

# The extension's code is linked in, so the program needs no path to lockgraph.so.
add_executable(lockgraph-cli ${sources} ../no_failure_points.cpp)
set_target_properties(lockgraph-cli PROPERTIES OUTPUT_NAME lockgraph)
target_include_directories(lockgraph-cli PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(lockgraph-cli PRIVATE LOCKGRAPH_VERSION="${PROJECT_VERSION}")
target_link_libraries(lockgraph-cli PRIVATE
  lockgraph_sqlite lockgraph_os_program ${server_libraries} lockgraph_cluster SQLite::SQLite3
  CLI11::CLI11)
# The other files see SQLite's functions as the macros of sqlite3ext.h.
set_source_files_properties(embedded.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
