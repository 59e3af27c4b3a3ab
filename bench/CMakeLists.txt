find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)

file(GLOB harness_sources CONFIGURE_DEPENDS harness/*.cpp)
add_library(bench_harness STATIC ${harness_sources})
target_include_directories(bench_harness PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(bench_harness
  PUBLIC lockgraph_core SQLite::SQLite3 PkgConfig::hiredis Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json)

# The lock managers that are measured, and the workloads that run on any of them.
find_library(BERKELEY_DB_LIBRARY db REQUIRED)
file(GLOB workload_sources CONFIGURE_DEPENDS managers/*.cpp workloads/*.cpp)
add_library(bench_workloads STATIC ${workload_sources})
target_link_libraries(bench_workloads PUBLIC bench_harness PRIVATE ${BERKELEY_DB_LIBRARY})
foreach(peer rocksdb libpq libmariadb)
  pkg_check_modules(${peer} IMPORTED_TARGET ${peer})
  if(${peer}_FOUND)
    string(TOUPPER ${peer} macro)
    target_compile_definitions(bench_workloads PRIVATE LOCKGRAPH_HAVE_${macro})
    target_link_libraries(bench_workloads PRIVATE PkgConfig::${peer})
  endif()
endforeach()

# Each file here that defines a Registration is a subcommand.
file(GLOB sources CONFIGURE_DEPENDS *.cpp page/*.cpp)
add_executable(lockgraph-bench ${sources})
target_compile_definitions(lockgraph-bench PRIVATE LOCKGRAPH_VERSION="${PROJECT_VERSION}")
target_link_libraries(lockgraph-bench PRIVATE bench_workloads CLI11::CLI11 CURL::libcurl
  nlohmann_json::nlohmann_json ${NATS_LIBRARY} ${MOSQUITTO_LIBRARY})
